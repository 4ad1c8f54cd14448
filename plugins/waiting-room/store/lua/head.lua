#!lua
-- The room's one script is the files of this folder, in the order that redis.ts gives. ../embedded/ does the same.
-- KEYS     head, numbers (buyer: number), addresses (address: count), present (places, in order), seen (place: when),
--          inside (places, by the end of their unused pass), ends (place: end of its pass), passes (the log),
--          withdrawn (place: end of that pass), evicted (number: barred until), tags ("tag number", in order),
--          invitations (id: uses, and "id buyer": 1), entries (number: entry)
-- ARGV     a SyncRequest and the limits of model.ts as JSON; "now" replaces Redis's clock, in tests
-- Returns  see exchange.lua
--
-- This file reads and writes the head: the line's state, and that of each lane.

local HEAD, NUMBERS, ADDRESSES, PRESENT, SEEN, INSIDE, ENDS, LOG, WITHDRAWN, EVICTED, TAGS, INVITATIONS, ENTRIES =
  unpack(KEYS)
local input = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = input.now or time[1] * 1000 + math.floor(time[2] / 1000)
local known, ballot = input.known, input.ballot

-- A gateway that knew nothing of a ballot may have begun an empty one, after Redis lost the real one.
if ballot and ballot.entries > 0 and redis.call('EXISTS', ENTRIES) == 0 then
  if redis.call('HGET', HEAD, 'epoch') ~= known.epoch then redis.call('DEL', unpack(KEYS)) end
end

local stored = {}
local flat = redis.call('HGETALL', HEAD)
for i = 1, #flat, 2 do stored[flat[i]] = flat[i + 1] end

local function read_fields(defaults, suffix)
  for name, default in pairs(defaults) do
    local value = stored[name .. suffix]
    if value then defaults[name] = type(default) == 'string' and value or tonumber(value) end
  end
  return defaults
end

local head = read_fields({
  epoch = known and known.epoch or input.nonce:sub(1, 12), copy = input.nonce:sub(1, 12), seed = '', closed = 0,
  out = 0, round = 1, at = 0, credit = 0, skip_from = 0, withdrawn_at = 0, restoring_until = 0,
  announced = 0, announcer = '', announcer_until = 0,
}, '')
if head.seed ~= '' then head.closed = 1 end
now = math.max(now, head.at)
local same_line = known and known.epoch == head.epoch

local lanes, lane_named = {}, {}
local LANE_FIELDS = { 'name', 'joined', 'drawn', 'served', 'admitted', 'skips', 'turn' }

-- The general lane's fields have no suffix, so that gateways which know of no lanes share it.
local function add_lane(name)
  local suffix = #lanes == 0 and '' or ':' .. #lanes
  local lane = read_fields({ joined = 0, drawn = 0, served = 0, admitted = 0, skips = 0, turn = 0 }, suffix)
  lane.name, lane.suffix, lane.base = name, suffix, #lanes * input.lane_span
  lanes[#lanes + 1], lane_named[name] = lane, lane
  return lane
end

add_lane('general')
while stored['name:' .. #lanes] do add_lane(stored['name:' .. #lanes]) end

local function lane_of(number) return lanes[math.floor(number / input.lane_span) + 1] end

local function write_head()
  local fields = {}
  local function put(name, value)
    fields[#fields + 1] = name
    fields[#fields + 1] = type(value) == 'string' and value or string.format('%.17g', value)
  end
  for name, value in pairs(head) do put(name, value) end
  for _, lane in ipairs(lanes) do
    for _, name in ipairs(LANE_FIELDS) do put(name .. lane.suffix, lane[name]) end
  end
  redis.call('HSET', HEAD, unpack(fields))
end

local function encode_mark()
  local states = {}
  for i, lane in ipairs(lanes) do
    states[i] = { name = lane.name, joined = lane.joined, drawn = lane.drawn, served = lane.served, admitted = lane.admitted }
  end
  return cjson.encode({
    epoch = head.epoch, closed = head.closed == 1, seed = head.seed, out = head.out == 1, round = head.round, lanes = states,
  })
end

local function keep_time()
  local elapsed = now - head.at
  local closes = head.closed == 0 and now >= input.closes_at
  for _, lane in ipairs(lanes) do
    if elapsed > input.silence and lane.joined > lane.served then
      head.skip_from = math.max(head.skip_from, now + input.presence)
    end
    lane.skips = math.min(input.skip_rate, lane.skips + elapsed * input.skip_rate / 1000)
    if closes then lane.drawn = lane.joined end
    if closes and lane.joined > 0 then head.skip_from = math.max(head.skip_from, now + input.grace) end
  end
  head.credit = math.min(math.max(1, input.rate), head.credit + elapsed * input.rate / 1000)
  head.at = now
  if closes then head.closed = 1 end
  if closes and not ballot then head.seed = input.nonce:sub(13) end
end
