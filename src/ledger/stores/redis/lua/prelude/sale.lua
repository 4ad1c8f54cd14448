-- Every script of the ledger is the files of this folder, in the order that scripts.ts gives, and then one step.
--
-- KEYS     those named below, all of one sale and under one hash tag. The last is the step's own. As ANSWER, it
--          belongs to the claim in `id`.
-- ARGV[1]  JSON: the step's own input, and
--            nonce      digits that make this call's events unique
--            seen       events that the caller knows of; if one is missing here, the sale freezes
--            terms_seq  the terms that the caller knows; if they are not the latest, it gets the list of gateways
--                       and the adjustments since
--            recorded   given if the record is in a database: the last event that it has, which is also in `seen`
--            channel    where changes are published
--            events     { keep, max }: how long the stream of events may grow
--            now        replaces Redis's clock, in tests
-- Returns  JSON: { code, status, claims, gateways } and whatever the step puts in `extras`
--
-- Lua has no rollback, so a step checks everything before it writes anything.

local SALE, CLAIMS, BUYERS, DUE, INDEX, EVENTS, GATEWAYS, ORDERS, QUEUE, TURNS, NEWS, NEWS_DUE, TOMBSTONES,
  ADJUSTMENTS, ADJUSTED, ACKS, ANSWER = unpack(KEYS)
local FORMAT, DATABASE_GATEWAY = 1, 'database'
-- model/records.ts has the same limits, and says what they are for.
local SWEEP_PER_POLL, SWEEP_PER_STEP, SWEEP_FOR_UNITS = 200, 5, 2000
local MAX_OPEN_PER_BUYER, MAX_CALLBACKS, MAX_RELEASED, MAX_TOMBSTONES = 1000, 32, 100000, 10000
local MAX_REFUNDS = 100
local ANSWER_TTL_MS, NEWS_TTL_MS, MAX_NEWS, MAX_ADJUSTMENTS = 3600000, 86400000, 100000, 100000
-- The counter of each state in which a claim has its units.
local TAKEN = { queued = 'held', held = 'held', in_doubt = 'in_doubt', sold = 'sold' }
local OPEN = { queued = true, held = true, in_doubt = true, expired = true }
local PAID = { sold = true, refund_due = true }
local NONE = cjson.null

local function decode(text)
  return text and cjson.decode(text) or nil
end

-- Lua is slow to write a number, and a batch writes the same few times again and again.
local written = {}
local function digits(number)
  written[number] = written[number] or tostring(number)
  return written[number]
end

local input = decode(ARGV[1])
local time = redis.call('TIME')
local now = input.now or time[1] * 1000 + math.floor(time[2] / 1000)

-- A seq of zero means that the sale was never opened.
local sale = decode(redis.call('GET', SALE)) or {
  format = FORMAT, generation = 0, seq = 0, nonce = '0', terms_seq = 0,
  stock = 0, unlisted = 0, held = 0, in_doubt = 0, sold = 0, queued = 0, enqueued = 0, dequeued = 0,
}
if sale.format ~= FORMAT then
  return redis.error_reply('ERR this sale was stored by a later version of Sluice')
end

local changed = false
local shown, extras = {}, {}

local function unsold()
  return sale.stock - sale.sold - sale.unlisted
end

local function available()
  return math.max(0, unsold() - sale.held - sale.in_doubt)
end
