-- Drops from a stream the entries that an archive now holds, unless its archive has changed meanwhile.
-- The last of them stays, so that a plain reader still sees how the stream ended.
--
-- KEYS: the stream's head, its events, and its snapshots.
-- ARGV: the old archive or '', the new one, how many entries that holds, and the last one of each snapshot.

local head = redis.call('HMGET', KEYS[1], 'archive', 'dropped')
if (head[1] or '') ~= ARGV[1] then
  return
end

local length = tonumber(head[2] or 0) + redis.call('XLEN', KEYS[2])
local dropped = tonumber(ARGV[3]) - 1

-- A Redis that is out of memory refuses a script only if its first write could take more.
redis.call('XTRIM', KEYS[2], 'MAXLEN', string.format('%d', length - dropped))
redis.call('HSET', KEYS[1], 'archive', ARGV[2], 'dropped', string.format('%d', dropped))
for snapshot = 3, #KEYS do
  if redis.call('HGET', KEYS[snapshot], 'sequence') == ARGV[snapshot + 1] then
    redis.call('DEL', KEYS[snapshot])
  end
end
