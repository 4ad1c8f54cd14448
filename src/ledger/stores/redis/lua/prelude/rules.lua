-- Rules that several steps have in common.

-- Why the buyer may not begin a new claim, if so. The stock and per_user are checked apart.
local function check_eligible(buyer)
  if input.ends_at and now >= input.ends_at then return 'ended' end
  if input.starts_at and now < input.starts_at then return 'not_started' end
  if sale.paused then return 'paused' end
  if sale.shop_sold_out then return 'sold_out' end
  if buyer.lapses >= input.max_lapses then return 'limit_reached' end
end

local function check_units(buyer, quantity)
  if buyer.units + quantity > input.per_user then return 'limit_reached' end
  if not is_available(quantity) then return quantity <= unsold() and 'all_held' or 'sold_out' end
end

local function new_claim(quantity)
  if not sale.pinned then
    sale.pinned = true
    record_terms('begun')
  end
  return {
    id = input.id, buyer = input.buyer, quantity = quantity, sku = input.sku, state = 'held',
    claimed_at = now, expires_at = now + input.hold, rev = 0, unnamed = input.unnamed,
  }
end

-- The result if a request that would sell is already in flight: ok for a repeat of that attempt, or else busy.
local function check_in_flight(claims)
  local found = {}
  for _, claim in ipairs(claims) do
    if claim.state == 'held' and claim.attempt then found[#found + 1] = claim end
  end
  return found[1] and (found[1].attempt == input.attempt and with_claims(found) or 'busy')
end

-- Sells an unpaid claim. One that has lost its units takes them again if it can; if not, the buyer has paid for nothing.
local function sell(claim, facts)
  if not TAKEN[claim.state] and check_units(get_buyer(claim.buyer), claim.quantity) then
    facts.state, facts.attempt = 'refund_due', NONE
    change('refund_due', claim, facts)
    return 'refund_due'
  end
  facts.state, facts.lapsed, facts.attempt, facts.deadline = 'sold', NONE, NONE, NONE
  change('sold', claim, facts)
  return 'ok'
end

-- Records an event by which an operator says that the shop has units to sell.
local function record_supply(event)
  record_terms(event)
  sale.shop_sold_out, sale.supplied_seq = nil, sale.seq
end

local function keep_answer()
  if input.answer then redis.call('SET', ANSWER, input.answer, 'PX', ANSWER_TTL_MS) end
end
