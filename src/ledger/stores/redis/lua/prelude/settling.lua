-- What a report does to a claim. A report is what the shop, a payment provider or an operator says of an order:
--   how    confirm, cancel, refund or release; or doubt, which is a confirm that may or may not have counted
--   at     the sender's own time, if it gave one
--   heard  when it reached a gateway, if it has waited since

-- Whether a payment or a cancellation is a repeat, or is older than one that the claim has had. On a tie, paid wins.
local function is_outdated(claim, report)
  local heard = report.heard or math.huge
  if not report.at then return heard < (claim.heard_at or 0) end
  if heard < (claim.untimed_at or 0) then return true end
  local paid, cancelled = claim.paid_at or -1, claim.cancelled_at or -1
  return report.at <= paid or report.at < cancelled or (report.at == cancelled and report.how == 'cancel')
end

local function times_of(report)
  local times = { heard_at = math.min(report.heard or now, now) }
  times[report.how == 'cancel' and 'cancelled_at' or 'paid_at'] = report.at
  if not report.at then times.untimed_at = times.heard_at end
  return times
end

-- A report that agrees with the claim's state still outdates earlier ones. Its arrival alone is not worth an event,
-- except to a database, which has nothing but the events.
local function note(claim, report)
  local times = times_of(report)
  local is_event = report.at or (sale.recorded and times.heard_at > (claim.untimed_at or 0))
  if is_event then change('noted', claim, times) else put(claim, with(claim, times)) end
end

local settlers = {}

function settlers.confirm(claim, report)
  if claim.state == 'refunded' then return 'refunded' end
  if not is_outdated(claim, report) then
    if not PAID[claim.state] then return sell(claim, times_of(report)) end
    note(claim, report)
  end
  return claim.state == 'refund_due' and 'refund_due' or nil
end

local function release_as_cancelled(claim, facts)
  facts.state, facts.cancelled, facts.deadline = 'released', true, NONE
  if PAID[claim.state] then facts.cancels = (claim.cancels or 0) + 1 end
  -- A payment that is under way keeps its attempt id, since its success would override this cancellation.
  if claim.attempt == claim.id or claim.state == 'queued' or claim.failure then facts.attempt = NONE end
  change('released', claim, facts)
end

-- Whether a payment's callback may outdate a cancellation: one that the shop has yet to answer, or a later one whose
-- result is unknown.
local function may_be_overruled(claim, cancelled_at)
  for attempt, deadline in pairs(claim.callbacks or {}) do
    if deadline > now or (cancelled_at or math.huge) <= ((claim.paying_at or {})[attempt] or -1) then return true end
  end
  return false
end

-- A copy of a map such as `callbacks`, with one entry set, or removed if it is nil. NONE if that leaves it empty.
local function with_entry(entries, attempt, value)
  local copy = with(entries or {}, { [attempt] = value or NONE })
  return next(copy) and copy or NONE
end

local function count(entries)
  local total = 0
  for _ in pairs(entries) do total = total + 1 end
  return total
end

function settlers.cancel(claim, report)
  if claim.state == 'refunded' or is_outdated(claim, report) then return end
  if claim.state == 'released' and claim.cancelled then return note(claim, report) end
  local facts = times_of(report)
  if not may_be_overruled(claim, report.at) then return release_as_cancelled(claim, facts) end
  facts.cancel_pending = true
  change('noted', claim, facts)
end

function settlers.refund(claim)
  if claim.state ~= 'refunded' then change('refunded', claim, { state = 'refunded', attempt = NONE, deadline = NONE }) end
end

function settlers.release(claim)
  if claim.state == 'sold' then return 'already_sold' end
  if OPEN[claim.state] then change('released', claim, { state = 'released', attempt = NONE, deadline = NONE }) end
end

-- The callback named `unknown` is overdue from the start and never ends, so only a settlement ends this doubt.
function settlers.doubt(claim, report)
  -- The shop may have a queued order, and a payment for it, before its answer to the delivery is recorded.
  local is_unsent = claim.state == 'queued' and not claim.attempt and not claim.reached
  if PAID[claim.state] or claim.state == 'refunded' or is_unsent or is_outdated(claim, report) then return end
  local earlier = (claim.paying_at or {}).unknown
  local latest = report.at and math.max(report.at, earlier or 0) or earlier
  local is_repeat = claim.state == 'in_doubt' and (claim.callbacks or {}).unknown and latest == earlier
  if is_repeat and not claim.cancel_pending then return end
  if not TAKEN[claim.state] and check_units(get_buyer(claim.buyer), claim.quantity) then return 'hold_expired' end
  change('in_doubt', claim, {
    state = 'in_doubt',
    callbacks = with_entry(claim.callbacks, 'unknown', math.min(report.heard or now, now)),
    paying_at = with_entry(claim.paying_at, 'unknown', latest),
    cancel_pending = NONE,
  })
end

-- The claims of `input.order`, or the claim `input.id`.
local function named_claims()
  local claims = {}
  for _, id in ipairs(input.order and ids_of_order(input.order) or { input.id }) do
    local claim = get_claim(id)
    if claim and claim.quantity > 0 then claims[#claims + 1] = claim end
  end
  return claims
end

-- Puts each claim in the reply once, as it now stands. One that was just deleted appears as released.
local function with_latest_claims(claims, code)
  shown = {}
  for i, claim in ipairs(claims) do shown[i] = stored_claim(claim.id) or with(claim, { state = 'released' }) end
  return code or 'ok'
end
