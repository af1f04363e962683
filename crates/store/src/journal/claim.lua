-- Has a stream refuse older epochs.
--
-- KEYS: the stream's head. ARGV: the epoch. Returns 1, or 0 if a newer epoch holds the stream.

if tonumber(redis.call('HGET', KEYS[1], 'epoch') or 0) > tonumber(ARGV[1]) then
  return 0
end

redis.call('HSET', KEYS[1], 'epoch', ARGV[1])
return 1
