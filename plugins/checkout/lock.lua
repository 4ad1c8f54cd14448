-- One buyer's cart: a lock, and a note of what was last ordered from it. locks.ts has the same rule.
--
-- KEYS     lock, ordered
-- ARGV     token, milliseconds to hold the lock (0 gives it up), and then optionally a new note ('' removes it)
--          with its lifetime
-- Returns  the note, or '' without one; nil if another request has the lock

local LOCK, ORDERED = KEYS[1], KEYS[2]
local token, time, note, lifetime = unpack(ARGV)

if note == '' then
  redis.call('DEL', ORDERED)
elseif note then
  redis.call('SET', ORDERED, note, 'PX', lifetime)
end
if (redis.call('GET', LOCK) or token) ~= token then return nil end
if time == '0' then redis.call('DEL', LOCK) else redis.call('SET', LOCK, token, 'PX', time) end
return redis.call('GET', ORDERED) or ''
