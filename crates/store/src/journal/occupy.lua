-- Marks the journal as in use, unless someone else has.
--
-- KEYS: the mark. ARGV: the holder, and the milliseconds that the mark lasts. Returns 1 if it is theirs.

local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
  return 0
end

redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
