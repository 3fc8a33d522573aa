-- Drops a stream's entries up to an id, and notes the last one dropped, so that a reader can be told of its gap.
local stream, trimmed, last_id = KEYS[1], KEYS[2], ARGV[1]
local last = redis.call('XREVRANGE', stream, '(' .. last_id, '-', 'COUNT', 1)[1]
if last then
    redis.call('XTRIM', stream, 'MINID', last_id)
    redis.call('HSET', trimmed, stream, last[1])
end
