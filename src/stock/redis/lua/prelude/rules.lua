-- Rules that several steps have in common.

-- Why the buyer may not begin a new claim, if so. The stock and per_user are checked apart.
local function closed_to(buyer)
  if input.ends_at and now >= input.ends_at then return 'ended' end
  if input.starts_at and now < input.starts_at then return 'not_started' end
  if sale.paused then return 'paused' end
  if buyer.lapses >= input.max_lapses then return 'limit_reached' end
end

local function short_of(buyer, quantity)
  if buyer.units + quantity > input.per_user then return 'limit_reached' end
  if quantity > available() then return quantity <= unsold() and 'all_held' or 'sold_out' end
end

local function new_claim(quantity)
  if not sale.pinned then
    sale.pinned = true
    record_terms('begun')
  end
  return {
    id = input.id, buyer = input.buyer, quantity = quantity, state = 'held',
    claimed_at = now, expires_at = now + input.hold, rev = 0,
  }
end

-- What a payment is told if a request that would sell is already under way: it may be the same one again.
local function under_way(claims)
  local found = {}
  for _, claim in ipairs(claims) do
    if claim.state == 'held' and claim.attempt then found[#found + 1] = claim end
  end
  return found[1] and (found[1].attempt == input.attempt and showing(found) or 'busy')
end

-- A claim that has lost its units takes them again if it can; if not, the buyer has paid for nothing.
local function sell(claim, facts)
  if claim.state == 'sold' then return showing({ claim }) end
  if claim.state == 'refund_due' or claim.state == 'refunded' then return showing({ claim }, claim.state) end
  if not TAKEN[claim.state] and not may_take(get_buyer(claim.buyer), claim.quantity) then
    change('refund_due', claim, with(facts, { state = 'refund_due' }))
    return 'refund_due'
  end
  facts.state, facts.lapsed, facts.attempt, facts.deadline = 'sold', NONE, NONE, NONE
  change('sold', claim, facts)
  return 'ok'
end

local function keep_answer()
  if input.answer then redis.call('SET', ANSWER, input.answer, 'PX', ANSWER_KEPT) end
end

-- A queued order gets no more turns. Its units come back only if no attempt can have reached the shop.
local function given_up(failure, reached)
  if reached then return 'in_doubt', { state = 'in_doubt', failure = failure } end
  return 'failed', { state = 'failed', failure = failure, attempt = NONE, deadline = NONE }
end

-- The event and the changes for a queued order whose attempt brought no verdict.
local function after_attempt(claim, tries, reached, retry_at)
  if reached and not claim.idempotent then return given_up('no_verdict', true) end
  if tries >= claim.max_tries then return given_up('tries', reached) end
  if now >= claim.expires_at then return given_up('age', reached) end
  return 'requeued', { tries = tries, reached = reached or nil, retry_at = retry_at, attempt = NONE, deadline = NONE }
end

local function overdue(claim)
  if claim.state == 'queued' then
    if claim.attempt then return after_attempt(claim, claim.tries, true, now) end
    return given_up('age', claim.reached)
  end
  if claim.attempt then return 'in_doubt', { state = 'in_doubt' } end
  return 'expired', { state = 'expired', lapsed = true }
end

-- The changes that time has made: holds run out, and overdue answers become doubts.
local function sweep()
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', DUE, '-inf', now, 'LIMIT', 0, SWEEP_BATCH)) do
    local claim = get_claim(id)
    local event, changes = overdue(claim)
    record(event, 'claim', put(claim, with(claim, changes)))
  end
end
