-- Marks a solution as used, and counts it for its address.
-- Keys     the solution, the address
-- Input    how long to keep each, in milliseconds
-- Result   the address's count, or 0 if the solution was used before

if not redis.call('SET', KEYS[1], 1, 'NX', 'PX', ARGV[1]) then return 0 end
local solved = redis.call('INCR', KEYS[2])
if solved == 1 then redis.call('PEXPIRE', KEYS[2], ARGV[2]) end
return solved
