#!lua
-- Adds entries to one part of the audit log, and drops the oldest beyond its size. Adding an entry twice changes nothing.
-- KEYS     lines (a sorted set with equal scores, and so in the order of ids), bytes, mark (how many calls this writer has made)
-- ARGV     the most bytes, the mark that the writer last set, and lines
-- Returns  0, having added nothing, if Redis has lost some of what this writer sent; otherwise 1

local LINES, BYTES, MARK = unpack(KEYS)
local MARK_LIFETIME_MS = 86400000
local max_bytes, mark = tonumber(ARGV[1]), tonumber(ARGV[2])

if tonumber(redis.call('GET', MARK) or 0) < mark then return 0 end
if #ARGV == 2 then return 1 end

local bytes = redis.call('EXISTS', LINES) == 1 and tonumber(redis.call('GET', BYTES)) or 0
for i = 3, #ARGV do bytes = bytes + redis.call('ZADD', LINES, 0, ARGV[i]) * #ARGV[i] end
while bytes > max_bytes do
  local oldest = redis.call('ZPOPMIN', LINES)[1]
  bytes = oldest and bytes - #oldest or 0
end
redis.call('SET', BYTES, bytes)
redis.call('SET', MARK, mark + 1, 'PX', MARK_LIFETIME_MS)
return 1
