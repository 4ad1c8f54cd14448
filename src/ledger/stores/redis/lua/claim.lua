-- Takes units for a buyer. In one step it checks the sale's window, the buyer's limits and the stock, and writes the
-- hold, the event and, for a queued order, its entry in the queue.
-- Input    id, buyer, quantity, sku, hold, per_user, max_lapses, starts_at, ends_at, unnamed,
--          within (given when the shop's success would sell), queue { backlog, max_tries, idempotent, request, report }
-- Results  ok, ended, not_started, paused, limit_reached, all_held, sold_out, overloaded, hold_expired (the id is used up)

local NO_CLAIMS = {}

-- The buyer, how many open claims they have, and those claims. They are read only if one can be expired or overdue.
local function look_up_buyer()
  local buyer = stored_buyer(input.buyer)
  if is_swept and buyer.lapses == 0 then return buyer, count(buyer.open), NO_CLAIMS end
  buyer = get_buyer(input.buyer)
  return buyer, #buyer.claims, buyer.claims
end

local function claim_one()
  local known = get_claim(input.id)
  if known then return with_claims({ known }, TAKEN[known.state] == 'held' and 'ok' or 'hold_expired') end
  local queue = input.queue
  local buyer, open, earlier = look_up_buyer()
  local refused = check_eligible(buyer) or (open >= MAX_OPEN_PER_BUYER and 'limit_reached')
    or check_units(buyer, input.quantity) or (queue and sale.queued >= queue.backlog and 'overloaded')
  if refused then return refused end

  local claim = new_claim(input.quantity)
  for _, lapsed in ipairs(earlier) do
    if lapsed.state == 'expired' and not lapsed.unnamed then change('superseded', lapsed, { state = 'released' }) end
  end
  if queue then
    local place = queue.request and sale.enqueued + 1
    if place then enqueue(claim.id, place, queue.request) end
    change('queued', claim, {
      state = 'queued', place = place, tries = 0, max_tries = queue.max_tries, idempotent = queue.idempotent,
      report = queue.report,
    })
  else
    change('claimed', claim, input.within and { attempt = input.id, deadline = now + input.within } or {})
  end
  return 'ok'
end

return transition(batched(claim_one))
