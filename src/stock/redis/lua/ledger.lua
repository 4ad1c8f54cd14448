-- What every script of the ledger begins with. Each other file here is one step, and is appended to this one.
--
-- KEYS     sale, claims, buyers, due, index, events, gateways: all of one sale, under one hash tag
-- ARGV[1]  JSON: the step's own input, and
--            nonce      digits that make this call's events unique
--            seen       events that the caller knows of; if one is missing here, the sale freezes
--            terms_seq  the terms that the caller knows; if they are not the latest, it gets the list of gateways
--            channel    where changes are published
--            now        replaces Redis's clock, in tests
-- Returns  JSON: { code, status, claims, gateways }
--
-- Lua has no rollback, so a step checks everything before it writes anything.

local SALE, CLAIMS, BUYERS, DUE, INDEX, EVENTS, GATEWAYS = unpack(KEYS)
local FORMAT = 1
local SWEEP_BATCH, MOST_OPEN_PER_BUYER, RELEASED_KEPT, EVENTS_KEPT = 200, 1000, 100000, 100000
local TAKEN = { held = true, in_doubt = true, sold = true }
local OPEN = { held = true, in_doubt = true, expired = true }
local NONE = cjson.null

local function decode(text)
  return text and cjson.decode(text) or nil
end

local input = decode(ARGV[1])
local time = redis.call('TIME')
local now = input.now or time[1] * 1000 + math.floor(time[2] / 1000)

-- A seq of zero means that the sale was never opened.
local sale = decode(redis.call('GET', SALE)) or {
  format = FORMAT, generation = 0, seq = 0, nonce = '0', terms_seq = 0,
  stock = 0, unlisted = 0, held = 0, in_doubt = 0, sold = 0,
}
if sale.format ~= FORMAT then
  return redis.error_reply('ERR this sale was stored by a later version of Sluice')
end

local changed = false
local shown = {}

local function unsold()
  return sale.stock - sale.sold - sale.unlisted
end

local function available()
  return math.max(0, unsold() - sale.held - sale.in_doubt)
end

local function get_claim(id)
  return decode(redis.call('HGET', CLAIMS, id))
end

local function get_buyer(id)
  return decode(redis.call('HGET', BUYERS, id)) or { units = 0, lapses = 0, open = {} }
end

-- A buyer's held, doubtful and expired claims, oldest first.
local function open_claims(buyer)
  local claims = {}
  for id in pairs(buyer.open) do claims[#claims + 1] = get_claim(id) end
  table.sort(claims, function(a, b) return a.id < b.id end)
  return claims
end

local function may_take(buyer, quantity)
  return quantity <= available() and buyer.units + quantity <= input.per_user
end

local function account(buyer, claim, sign)
  if TAKEN[claim.state] then
    sale[claim.state] = sale[claim.state] + sign * claim.quantity
    buyer.units = buyer.units + sign * claim.quantity
  end
  if claim.lapsed then buyer.lapses = buyer.lapses + sign end
  buyer.open[claim.id] = sign > 0 and OPEN[claim.state] or nil
end

-- The claims are the truth. The counters, the buyers and the two indexes follow from them, through this alone.
local function put(old, claim)
  local buyer = get_buyer(claim.buyer)
  if old then
    account(buyer, old, -1)
    redis.call('ZREM', INDEX, old.state .. ':' .. old.id)
    if old.state == 'held' then redis.call('ZREM', DUE, old.id) end
  end
  account(buyer, claim, 1)
  redis.call('ZADD', INDEX, 0, claim.state .. ':' .. claim.id)
  if claim.state == 'held' then redis.call('ZADD', DUE, claim.deadline or claim.expires_at, claim.id) end
  if buyer.units + buyer.lapses > 0 or next(buyer.open) then
    redis.call('HSET', BUYERS, claim.buyer, cjson.encode(buyer))
  else
    redis.call('HDEL', BUYERS, claim.buyer)
  end
  local encoded = cjson.encode(claim)
  redis.call('HSET', CLAIMS, claim.id, encoded)
  changed = true
  return encoded
end

local function record(event, ...)
  sale.seq, sale.nonce, changed = sale.seq + 1, input.nonce, true
  redis.call('XADD', EVENTS, 'MAXLEN', '~', EVENTS_KEPT, sale.seq .. '-' .. sale.nonce, 'type', event, 'at', now, ...)
end

-- To be called after the stock, the list of gateways or any other term has been changed.
local function record_terms(event)
  record(event, 'stock', sale.stock)
  sale.terms_seq = sale.seq
end

-- A copy of a claim with some fields changed. NONE removes one.
local function with(claim, changes)
  local copy = {}
  for key, value in pairs(claim) do copy[key] = value end
  for key, value in pairs(changes) do copy[key] = value ~= NONE and value or nil end
  return copy
end

local function forget_oldest_released()
  if redis.call('ZLEXCOUNT', INDEX, '[released:', '(released;') <= RELEASED_KEPT then return end
  local key = redis.call('ZRANGEBYLEX', INDEX, '[released:', '(released;', 'LIMIT', 0, 1)[1]
  redis.call('ZREM', INDEX, key)
  redis.call('HDEL', CLAIMS, key:sub(#'released:' + 1))
end

-- A change that was asked for. A claim with a rev of zero is a new one.
local function change(event, claim, changes)
  local new = with(claim, changes)
  new.rev = claim.rev + 1
  record(event, 'claim', put(claim.rev > 0 and claim or nil, new))
  shown[#shown + 1] = new
  if new.state == 'released' then forget_oldest_released() end
end

local function showing(claims, code)
  shown = claims
  return code or 'ok'
end

-- The changes that time has made: holds run out, and overdue answers become doubts.
local function sweep()
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', DUE, '-inf', now, 'LIMIT', 0, SWEEP_BATCH)) do
    local claim = get_claim(id)
    local new = with(claim, claim.attempt and { state = 'in_doubt' } or { state = 'expired', lapsed = true })
    record(new.state, 'claim', put(claim, new))
  end
end

local function knows(mark)
  -- A recovery vouches for all that came before it.
  if mark.generation ~= sale.generation then return mark.generation < sale.generation end
  if mark.seq >= sale.seq then return mark.seq == sale.seq and mark.nonce == sale.nonce end
  local id = mark.seq .. '-' .. mark.nonce
  if #redis.call('XRANGE', EVENTS, id, id) > 0 then return true end
  local oldest = redis.call('XRANGE', EVENTS, '-', '+', 'COUNT', 1)[1]
  return oldest ~= nil and mark.seq < tonumber(oldest[1]:match('^%d+'))
end

local function freeze(why)
  sale.frozen, changed = why, true
  return 'sale_frozen'
end

local function is_intact()
  for _, mark in ipairs(input.seen) do
    if not knows(mark) then return false end
  end
  -- Keys can also go one at a time.
  return sale.held + sale.in_doubt + sale.sold == 0 or redis.call('EXISTS', CLAIMS, BUYERS, INDEX) == 3
end

local function reply(code)
  if changed then redis.call('SET', SALE, cjson.encode(sale)) end
  sale.now = now
  sale.next_due = tonumber(redis.call('ZRANGE', DUE, 0, 0, 'WITHSCORES')[2])
  -- An ACL may forbid this; the gateways' polls make up for it.
  if changed then redis.pcall('PUBLISH', input.channel, cjson.encode(sale)) end
  local gateways = input.terms_seq ~= sale.terms_seq and redis.call('HGETALL', GATEWAYS) or {}
  return cjson.encode({ code = code, status = sale, claims = shown[1] and shown, gateways = gateways[1] and gateways })
end

-- Runs a step on a sale that is whole and up to date. `allow` may let it run on an unopened or an archived one.
local function transition(step, allow)
  allow = allow or {}
  if sale.frozen then return reply('sale_frozen') end
  if not is_intact() then return reply(freeze('lost')) end
  if sale.seq == 0 and not allow.unopened then return reply('no_sale') end
  if sale.archived and not allow.archived then return reply('ended') end
  sweep()
  return reply(step())
end

-- Runs a step of the recovery that `input.inquiry` names, unless another has begun since.
local function recovery(step)
  return reply(sale.inquiry == input.inquiry and step() or 'overtaken')
end
