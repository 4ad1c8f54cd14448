#!lua
-- Checks a batch of requests, in order. Each is counted under all of its limits, or under none.
-- KEYS     for each charge, the hash that holds its record
-- ARGV     for each request, its number of charges, and for each of those: field, kind, count, period, capacity
-- Returns  for each charge: the wait (0 if it may pass), the delay, and how many more could pass
--          The kind `distinct` has a value's id in place of the capacity. Its first refusal for a key without room has
--          that key's ids, joined, as the third result.
-- The algorithms must match algorithms.ts. A record is two cells, its expiry, and its weight for eviction.
-- For `distinct`, each value's id and expiry follow.

local WAYS, REFUSED_WEIGHT = 16, 2 ^ 32

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Each brings a record up to date, and returns the wait, the delay, and how many could pass.
local function sliding(record, count, period)
  local age = now - (record.ends - 2 * period)
  if age >= 2 * period then
    record.a, record.b, record.ends = 0, 0, now + 2 * period
  elseif age >= period then
    record.a, record.b, record.ends = record.b, 0, record.ends + period
  elseif age < -period then
    record.ends = now + 2 * period
  end
  local start = record.ends - 2 * period
  local room = count - math.floor(record.a * math.min(period, start + period - now - 1) / period) - record.b
  if room > 0 then return 0, 0, room end
  local opens = record.b < count and period - period * (count - record.b) / record.a or 2 * period - period * count / record.b
  return math.max(1, start + math.floor(opens) + 1 - now), 0, 0
end

local function fixed(record, count, period)
  local age = now - (record.ends - 2 * period)
  if age >= period or age < -period then record.b, record.ends = 0, now - now % period + 2 * period end
  if record.b < count then return 0, 0, count - record.b end
  return record.ends - period - now, 0, 0
end

-- Here, a is the time of the level, and b the level.
local function token(record, count, period, capacity)
  local elapsed = now - record.a
  if elapsed > 0 or elapsed < -period then record.a = now end
  record.b = math.max(0, math.min(capacity, record.b) - math.max(0, elapsed) * count)
  record.ends = record.a + (record.b + period) / count + period
  return math.max(0, math.ceil((record.b + period - capacity) / count)), 0, math.floor((capacity - record.b) / period)
end

local function leaky(record, count, period, capacity)
  local wait, _, room = token(record, count, period, capacity)
  return wait, math.ceil(record.b / count), room
end

-- These two must match admitted-values.ts. A gateway renews a value only so often, so it lasts that much longer.
local VALUE, RENEWALS_PER_PERIOD = '<c20d', 10

local function values_in(packed)
  local values, size, at = {}, 0, 33
  while at <= #packed do
    local id, ends
    id, ends, at = struct.unpack(VALUE, packed, at)
    if ends > now then values[id], size = ends, size + 1 end
  end
  return values, size
end

-- `joining` is the number of new values that the same request has brought before this one.
local function distinct(record, count, id, joining)
  if not record.values then record.values, record.size = values_in(record.packed or '') end
  local room = count - record.size - joining
  if record.values[id] then return 0, 0, room + 1 end
  if room > 0 then return 0, 0, room end
  if record.size < count then return 1, 0, 0 end
  if record.opens then return record.opens - now, 0, 0 end
  local ids = {}
  for known, ends in pairs(record.values) do
    ids[#ids + 1], record.opens = known, math.min(record.opens or ends, ends)
  end
  return record.opens - now, 0, table.concat(ids)
end

local function admit(record, id, period)
  if not record.values[id] then record.size = record.size + 1 end
  record.values[id] = now + period + math.ceil(period / RENEWALS_PER_PERIOD)
  record.ends = math.max(record.ends, record.values[id])
end

local ALGORITHMS = { sliding = sliding, fixed = fixed, token = token, leaky = leaky }

local records, in_order = {}, {}

local function record_at(key, field)
  if not records[field] then
    local record = { key = key, field = field, a = 0, b = 0, ends = 0, weight = 0 }
    local packed = redis.call('HGET', key, field)
    record.packed = packed
    if packed then
      local a, b, ends, weight = struct.unpack('<dddd', packed)
      if ends > now then record.a, record.b, record.ends, record.weight = a, b, ends, weight end
    end
    records[field], in_order[#in_order + 1] = record, record
  end
  return records[field]
end

-- A hash holds only so many records, which bounds what a flood of keys can take from the ledger's memory.
local function evict_from(key, spared)
  local all, chosen, least = redis.call('HGETALL', key), nil, math.huge
  for i = 1, #all, 2 do
    local _, _, ends, weight = struct.unpack('<dddd', all[i + 1])
    if ends <= now then weight = 0 end
    if weight < least and all[i] ~= spared then chosen, least = all[i], weight end
  end
  redis.call('HDEL', key, chosen)
end

local results, arg, key = {}, 1, 1
while arg <= #ARGV do
  local taken, admitted, joining, refused = {}, {}, {}, false
  for _ = 1, tonumber(ARGV[arg]) do
    local record, kind, period = record_at(KEYS[key], ARGV[arg + 1]), ARGV[arg + 2], tonumber(ARGV[arg + 4])
    local count, wait, delay, room = tonumber(ARGV[arg + 3])
    if kind == 'distinct' then
      local id = ARGV[arg + 5]
      wait, delay, room = distinct(record, count, id, joining[record] or 0)
      if not record.values[id] then joining[record] = (joining[record] or 0) + 1 end
      admitted[#admitted + 1] = { record, id, period }
    else
      wait, delay, room = ALGORITHMS[kind](record, count, period, tonumber(ARGV[arg + 5]))
      taken[record] = (kind == 'token' or kind == 'leaky') and period or 1
    end
    record.weight = record.weight + 1
    if wait > 0 and record.weight < REFUSED_WEIGHT then record.weight = record.weight + REFUSED_WEIGHT end
    refused = refused or wait > 0
    local rest = type(room) == 'string' and room or math.max(0, room - 1)
    for _, value in ipairs({ wait, delay, rest }) do results[#results + 1] = value end
    arg, key = arg + 5, key + 1
  end
  if not refused then
    for record, amount in pairs(taken) do record.b = record.b + amount end
    for _, value in ipairs(admitted) do admit(unpack(value)) end
  end
  arg = arg + 1
end

for _, record in ipairs(in_order) do
  local parts = { struct.pack('<dddd', record.a, record.b, record.ends, record.weight) }
  for id, ends in pairs(record.values or {}) do parts[#parts + 1] = struct.pack(VALUE, id, ends) end
  local packed = table.concat(parts)
  if redis.call('HSET', record.key, record.field, packed) == 1 and redis.call('HLEN', record.key) > WAYS then
    evict_from(record.key, record.field)
  end
  local life = math.ceil(record.ends - now)
  if redis.call('PTTL', record.key) < life then redis.call('PEXPIRE', record.key, string.format('%d', life)) end
end
return results
