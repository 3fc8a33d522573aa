-- Commits one batch of a shard: stay state, alerts, dead letters and progress, all or nothing.
-- Redis does not roll a script back, so every check comes before the first write.
local lease, progress, events, stays, closed, alerts, dead = unpack(KEYS)
local worker, from, to, model, regime, lease_ms, log_ms, closed_ms = unpack(ARGV, 1, 8)

-- A lapsed lease that nobody took is still ours. The cursor shows whether anyone did, and whether this is a repeat.
if (redis.call('GET', lease) or worker) ~= worker or (redis.call('HGET', progress, 'cursor') or '0-0') ~= from then
    return 0
end
for key, expected in pairs({[events] = 'stream', [stays] = 'hash', [closed] = 'zset', [alerts] = 'stream', [dead] = 'stream'}) do
    local found = redis.call('TYPE', key).ok
    if found ~= 'none' and found ~= expected then
        return redis.error_reply(key .. ' must be a ' .. expected .. ', not a ' .. found)
    end
end

-- The rest of ARGV is four sections, each a count and then that many rows.
local at = 9
local function each(width, write)
    local rows = tonumber(ARGV[at])
    for row = 0, rows - 1 do
        write(unpack(ARGV, at + 1 + row * width, at + (row + 1) * width))
    end
    at = at + 1 + rows * width
end
local now = redis.call('TIME')[1] * 1000

-- A full Redis refuses a script only at its first write that could take memory, so that write comes first.
redis.call('SET', lease, worker, 'PX', lease_ms)
each(2, function(stay, state)
    redis.call('HSET', stays, stay, state)
end)
each(1, function(stay)
    redis.call('HDEL', stays, stay)
    redis.call('ZADD', closed, now, stay)
end)
each(4, function(id, stay_id, kind, json)
    redis.call('XADD', alerts, '*', 'id', id, 'stay_id', stay_id, 'kind', kind, 'json', json)
end)
each(3, function(entry_id, reason, entry)
    redis.call('XADD', dead, '*', 'stream', events, 'entry_id', entry_id, 'reason', reason, 'entry', entry)
end)
redis.call('HSET', progress, 'cursor', to, 'model', model, 'regime', regime)

-- Only entries that are both processed and old are dropped.
local oldest_kept = math.min(tonumber(string.match(to, '%d+')), now - log_ms)
redis.call('XTRIM', events, 'MINID', '~', string.format('%.0f', oldest_kept))
redis.call('ZREMRANGEBYSCORE', closed, '-inf', string.format('%.0f', now - closed_ms))
return 1
