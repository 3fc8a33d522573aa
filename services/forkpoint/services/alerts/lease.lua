-- Renews a worker's leases in one lane, up to its fair share, and returns the numbers of the shards that it holds.
-- KEYS are the lane's workers, then each shard's lease. A lease time of 0 gives everything back.
local workers, worker, lease_ms = KEYS[1], ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- A full Redis lets a script go on if its first write is a removal.
redis.call('ZREM', workers, worker)
redis.call('ZADD', workers, now + lease_ms, worker)
redis.call('ZREMRANGEBYSCORE', workers, '-inf', now)
local share = 0
if lease_ms > 0 then
    redis.call('PEXPIRE', workers, lease_ms)
    share = math.ceil((#KEYS - 1) / redis.call('ZCARD', workers))
end

local held = {}
for _, owner in ipairs({worker, false}) do
    for index = 2, #KEYS do
        if redis.call('GET', KEYS[index]) == owner then
            if #held < share then
                redis.call('SET', KEYS[index], worker, 'PX', lease_ms)
                held[#held + 1] = index - 2
            else
                redis.call('DEL', KEYS[index])
            end
        end
    end
end
return held
