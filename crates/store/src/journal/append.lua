-- Appends a batch to a stream, if the writer's epoch and the stream's length are as they should be.
--
-- KEYS: the stream's head, and its events.
-- ARGV: the epoch, the expected length, the batch's name, and for each entry the number of its
-- arguments, followed by its fields and values.
-- Returns a word, and the length that the stream had.

local head = redis.call('HMGET', KEYS[1], 'epoch', 'last_batch', 'dropped')
local length = tonumber(head[3] or 0) + redis.call('XLEN', KEYS[2])

if tonumber(head[1] or 0) > tonumber(ARGV[1]) then
  return {'fenced', length}
end
if head[2] == ARGV[3] then
  -- WAIT covers only a connection's own writes, and a replica refuses this one.
  redis.call('HSET', KEYS[1], 'last_batch', ARGV[3])
  return {'done', length}
end
if length ~= tonumber(ARGV[2]) then
  return {'diverged', length}
end

local sequence, at = length, 4
while at <= #ARGV do
  local count = tonumber(ARGV[at])
  sequence = sequence + 1
  redis.call('XADD', KEYS[2], string.format('%d-0', sequence), unpack(ARGV, at + 1, at + count))
  at = at + count + 1
end

redis.call('HSET', KEYS[1], 'epoch', ARGV[1], 'last_batch', ARGV[3])
return {'done', length}
