-- Stores messages together with the patients' records that they changed, if nobody else has changed those meanwhile.
-- KEYS are the records. ARGV has how long to keep one, each one's old and new value, and then commands of five words.
for index, key in ipairs(KEYS) do
    if (redis.call('GET', key) or '') ~= ARGV[2 * index] then
        return 0
    end
end
-- These come first, so that a full Redis refuses the whole script.
for at = 2 * #KEYS + 2, #ARGV, 5 do
    local words = ARGV[at] == 'HSET' and 3 or 4
    redis.call(unpack(ARGV, at, at + words))
end
for index, key in ipairs(KEYS) do
    if ARGV[2 * index + 1] ~= ARGV[2 * index] then
        redis.call('SET', key, ARGV[2 * index + 1], 'EX', ARGV[1])
    else
        redis.call('EXPIRE', key, ARGV[1])
    end
end
return 1
