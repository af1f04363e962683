-- Has a stream refuse older epochs.
--
-- KEYS: the stream's head. ARGV: the epoch. Returns 1, or 0 if a newer epoch holds the stream.

local held, claimed = tonumber(redis.call('HGET', KEYS[1], 'epoch') or 0), tonumber(ARGV[1])
if held > claimed then
  return 0
end

-- A leader that only makes sure of its term costs no sync.
if held < claimed then
  redis.call('HSET', KEYS[1], 'epoch', ARGV[1])
end
return 1
