#!lua flags=allow-oom
-- Stores one gateway's report, or returns the reports that have come since a time.
-- KEYS     REPORTS  by gateway, JSON
--          HEARD    by gateway, when its report came
-- ARGV     'write', the gateway, its report, how long a report is kept, how many are kept
--          'read', the time that the caller's last read returned
-- Returns  for a read: the time, and { gateway, when it came, report } for each

local REPORTS, HEARD = unpack(KEYS)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function forget(gateways)
  for _, gateway in ipairs(gateways) do
    redis.call('HDEL', REPORTS, gateway)
    redis.call('ZREM', HEARD, gateway)
  end
end

if ARGV[1] == 'write' then
  local gateway, report, keep_ms, max_gateways = ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
  redis.call('HSET', REPORTS, gateway, report)
  redis.call('ZADD', HEARD, now, gateway)
  forget(redis.call('ZRANGEBYSCORE', HEARD, '-inf', now - keep_ms))
  forget(redis.call('ZRANGE', HEARD, 0, -max_gateways - 1))
  return nil
end

-- The caller's time is ahead if the clock was set back, or another server has taken over.
local since = tonumber(ARGV[2]) > now and 0 or ARGV[2]
local heard, reports = redis.call('ZRANGEBYSCORE', HEARD, since, now, 'WITHSCORES'), {}
for i = 1, #heard, 2 do
  reports[#reports + 1] = { heard[i], tonumber(heard[i + 1]), redis.call('HGET', REPORTS, heard[i]) or '' }
end
return { now, reports }
