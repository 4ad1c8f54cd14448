-- Claims as they are stored, and what is derived from them. Steps read them through time.lua.

local function stored_claim(id)
  return read_record(CLAIMS, id)
end

local function stored_buyer(id)
  return read_record(BUYERS, id) or { units = 0, lapses = 0, open = {} }
end

-- Shops ignore case and leading zeros in an order's id. model/records.ts has the same rule.
local function order_key(order)
  return (order:lower():gsub('^0+(%d)', '%1'))
end

local function ids_of_order(key)
  local ids = redis.call('ZRANGEBYLEX', ORDERS, '[' .. key .. ' ', '(' .. key .. '!')
  for i, member in ipairs(ids) do ids[i] = member:sub(#key + 2) end
  return ids
end

local function account(buyer, claim, sign)
  local counter = TAKEN[claim.state]
  if counter then
    sale[counter] = sale[counter] + sign * claim.quantity
    buyer.units = buyer.units + sign * claim.quantity
  end
  if claim.state == 'queued' then sale.queued = sale.queued + sign end
  if claim.lapsed then buyer.lapses = buyer.lapses + sign end
  buyer.open[claim.id] = sign > 0 and OPEN[claim.state] or nil
end

local function put_buyer(id, buyer)
  write(BUYERS, id, (buyer.units + buyer.lapses > 0 or next(buyer.open)) and buyer or false)
end

-- The `attempt` of an order that a broker has. model/records.ts has this too, and the rule that follows.
local PUBLISHED = 'published'

-- Whether the order is queued, or in doubt for lack of an answer.
local function is_unanswered(claim)
  return claim.state == 'queued' or (claim.state == 'in_doubt' and claim.failure ~= nil)
end

-- An order waits in QUEUE for its first try. TURNS has the time of its next: +inf while a try is in flight.
local function put_in_queue(claim)
  if claim.state ~= 'queued' then
    redis.call('ZREM', TURNS, claim.id)
    redis.call('XACK', QUEUE, 'gateways', claim.place)
    redis.call('XDEL', QUEUE, claim.place)
  elseif claim.attempt == PUBLISHED then
    redis.call('ZREM', TURNS, claim.id)
  elseif claim.attempt or claim.retry_at then
    redis.call('ZADD', TURNS, claim.attempt and '+inf' or claim.retry_at, claim.id)
  end
end

local function enqueue(id, place, request)
  if redis.call('EXISTS', QUEUE) == 0 then redis.call('XGROUP', 'CREATE', QUEUE, 'gateways', 0, 'MKSTREAM') end
  redis.call('XADD', QUEUE, place .. '-0', 'claim', id, 'request', request)
  sale.enqueued = place
end

-- When the claim next times out. model/records.ts has the same rule.
local function due_of(claim)
  if TAKEN[claim.state] ~= 'held' then return nil end
  local due = claim.deadline
  for _, deadline in pairs(claim.callbacks or {}) do due = math.min(due or deadline, deadline) end
  return due or claim.expires_at
end

-- Only look-ups read a buyer's `bought`. It may lack claims, since they search for any units that it leaves out.
local MAX_BOUGHT = 10

local function note_bought(buyer, id)
  buyer.bought = buyer.bought or {}
  if #buyer.bought < MAX_BOUGHT then buyer.bought[#buyer.bought + 1] = id end
end

-- The counters, the buyers and the indexes are derived from the claims, by this function alone.
local function put(old, claim)
  local buyer = stored_buyer((old or claim).buyer)
  if old then
    account(buyer, old, -1)
    write(INDEX, old.state .. ':' .. old.id, false)
    if TAKEN[old.state] == 'held' then write(DUE, old.id, false) end
    if old.state == 'queued' and old.place then put_in_queue(claim) end
    if old.buyer ~= claim.buyer then
      put_buyer(old.buyer, buyer)
      buyer = stored_buyer(claim.buyer)
    end
  end
  account(buyer, claim, 1)
  -- Only for the buyer's own status, so a recovery may forget it.
  if old and (old.state == 'sold') ~= (claim.state == 'sold') then buyer.sold_at = claim.state == 'sold' and now or nil end
  if claim.state == 'sold' and not (old and old.state == 'sold') then note_bought(buyer, claim.id) end
  write(INDEX, claim.state .. ':' .. claim.id, '0')
  if TAKEN[claim.state] == 'held' then write(DUE, claim.id, digits(due_of(claim))) end
  if claim.order then redis.call('ZADD', ORDERS, '0', order_key(claim.order) .. ' ' .. claim.id) end
  put_buyer(claim.buyer, buyer)
  write(CLAIMS, claim.id, claim)
  changed = true
  return json_of_claim(claim)
end

-- Changes some fields in place. NONE removes one.
local function assign(fields, changes)
  for key, value in pairs(changes) do fields[key] = value ~= NONE and value or nil end
  return fields
end

-- A copy of a claim with some fields changed.
local function with(claim, changes)
  local copy = {}
  for key, value in pairs(claim) do copy[key] = value end
  return assign(copy, changes)
end

local function forget_released(id)
  write(INDEX, 'released:' .. id, false)
  write(CLAIMS, id, false)
end

-- A claim that was cancelled or has an order may still be paid for, so it is kept. `sale.kept_to` marks the last such
-- claim that has been passed over, and only those after it count toward the limit.
local function forget_oldest_released()
  flush()
  local from = '(' .. (sale.kept_to or 'released:')
  if redis.call('ZLEXCOUNT', INDEX, from, '(released;') <= MAX_RELEASED then return end
  local key = redis.call('ZRANGEBYLEX', INDEX, from, '(released;', 'LIMIT', 0, 1)[1]
  local id = key:sub(#'released:' + 1)
  local oldest = stored_claim(id)
  if oldest and (oldest.order or oldest.cancelled) then
    sale.kept_to = key
  else
    forget_released(id)
  end
end

-- A change made by a command, as opposed to a timeout. A claim with a rev of zero is a new one.
local function change(event, claim, changes)
  local old = claim.rev > 0 and claim or nil
  local new = old and with(old, changes) or assign(claim, changes)
  new.rev = claim.rev + 1
  if new.state ~= 'held' and new.state ~= 'in_doubt' then new.callbacks = nil end
  if not new.callbacks then new.paying_at, new.cancel_pending = nil, nil end
  if new.state ~= 'released' then new.cancelled = nil end
  record(event, 'claim', put(old, new))
  shown[#shown + 1] = new
  if new.state == 'released' then forget_oldest_released() end
  return new
end

local function with_claims(claims, code)
  shown = claims
  return code or 'ok'
end
