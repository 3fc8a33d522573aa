-- Runs a batch's writes, all or none, if its entries are still this worker's to process.
-- Redis does not roll a script back, so every check comes before the first write.
local worker, lease_ms, at = ARGV[1], ARGV[2], 3
local function rows(width)
    local first, count = at + 1, tonumber(ARGV[at])
    at = first + count * width
    return first, at - 1
end

-- For each shard: its lease, its progress, and the cursor that the batch began at.
-- A lapsed lease that nobody took is still ours. The cursor shows whether anyone did, and whether this is a repeat.
local first_shard, last_shard = rows(3)
for row = first_shard, last_shard, 3 do
    if (redis.call('GET', ARGV[row]) or worker) ~= worker
        or (redis.call('HGET', ARGV[row + 1], 'cursor') or '0-0') ~= ARGV[row + 2] then
        return 0
    end
end
-- Each key that will be written, and its type.
local first_key, last_key = rows(2)
for row = first_key, last_key, 2 do
    local found = redis.call('TYPE', ARGV[row]).ok
    if found ~= 'none' and found ~= ARGV[row + 1] then
        return redis.error_reply('a key of Forkpoint must be a ' .. ARGV[row + 1] .. ', not a ' .. found)
    end
end

-- A full Redis refuses a script only at its first write, and never a deletion. So workers can always drain it.
redis.call('DEL', 'forkpoint:nothing')
for row = first_shard, last_shard, 3 do
    redis.call('SET', ARGV[row], worker, 'PX', lease_ms)
end
-- The rest is commands, each after its length.
while at <= #ARGV do
    redis.call(unpack(ARGV, rows(1)))
end
return 1
