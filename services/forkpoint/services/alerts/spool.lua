-- Fixes which entries of the decision stream make the next file, so that whoever writes it writes the same rows.
-- Given the id that it last returned, it first drops those entries. It returns the last id of the next file, if any.
local stream, claim, written, span_ms = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
if redis.call('GET', claim) == written then
    redis.call('XTRIM', stream, 'MINID', written)
    redis.call('XDEL', stream, written)
    redis.call('DEL', claim)
end
local first = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
if first and written == '' and redis.call('DEL', 'forkpoint:nothing') then
    local bound = string.format('%.0f', string.match(first[1], '%d+') + span_ms)
    redis.call('SET', claim, redis.call('XREVRANGE', stream, bound, '-', 'COUNT', 1)[1][1], 'NX')
end
return redis.call('GET', claim)
