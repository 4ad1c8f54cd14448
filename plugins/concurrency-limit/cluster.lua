#!lua
-- Records how many permits one worker holds for some keys, and grants it more. It is sent totals and not changes, so a
-- later call repairs a lost one.
-- KEYS     for each key, a hash of workers' records: permits held, requests queued, since when, and when it was written
-- ARGV     the worker, the lease in milliseconds, and for each key: max, held, wanted, and how many of those would queue
-- Returns  for each key, the number of permits granted

-- A worker with a queue asks far more often than this. One that has stopped loses its turn.
local TURN_MS = 250

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local worker, lease = ARGV[1], tonumber(ARGV[2])

local function sync(key, max, held, wanted, may_queue)
  local all, free, queues, own_since = redis.call('HGETALL', key), max - held, {}, now
  for i = 1, #all, 2 do
    local permits, queued, since, written = struct.unpack('<dddd', all[i + 1])
    local age = math.abs(now - written)
    if age >= lease then
      redis.call('HDEL', key, all[i])
    elseif all[i] ~= worker then
      free = free - permits
      if age < TURN_MS then queues[#queues + 1] = { queued = queued, since = since } end
    elseif queued > 0 then
      own_since = since
    end
  end
  -- Those who have waited longer go first, or a busy worker would take back each permit that it frees.
  for _, other in ipairs(queues) do
    if other.since < own_since then free = free - other.queued end
  end

  local granted = math.max(0, math.min(wanted, free))
  local queued = math.min(wanted - granted, may_queue)
  if held + granted + queued == 0 then
    redis.call('HDEL', key, worker)
  else
    redis.call('HSET', key, worker, struct.pack('<dddd', held + granted, queued, granted > 0 and now or own_since, now))
    redis.call('PEXPIRE', key, lease)
  end
  return granted
end

local results = {}
for i, key in ipairs(KEYS) do
  local at = 4 * i - 1
  results[i] = sync(key, tonumber(ARGV[at]), tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2]), tonumber(ARGV[at + 3]))
end
return results
