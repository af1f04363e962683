-- Begins a new term.
--
-- KEYS: the control stream's head. ARGV: the journal's format. Returns the new epoch.

redis.call('HSET', KEYS[1], 'format', ARGV[1])
return redis.call('HINCRBY', KEYS[1], 'epoch', 1)
