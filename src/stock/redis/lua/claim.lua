-- Takes units for a buyer: the sale's window, the buyer's limits, the stock, the hold and the event, in one step.
-- Input    id, buyer, quantity, hold, per_user, max_lapses, starts_at, ends_at,
--          within (given when the shop's success would sell)
-- Results  ok, ended, not_started, paused, limit_reached, all_held, sold_out, hold_expired (the id is used up)

return transition(function()
  local known = get_claim(input.id)
  if known then return showing({ known }, known.state == 'held' and 'ok' or 'hold_expired') end
  if input.ends_at and now >= input.ends_at then return 'ended' end
  if input.starts_at and now < input.starts_at then return 'not_started' end
  if sale.paused then return 'paused' end

  local buyer = get_buyer(input.buyer)
  if buyer.units + input.quantity > input.per_user or buyer.lapses >= input.max_lapses then return 'limit_reached' end
  local earlier = open_claims(buyer)
  if #earlier >= MOST_OPEN_PER_BUYER then return 'limit_reached' end
  if input.quantity > available() then return input.quantity <= unsold() and 'all_held' or 'sold_out' end

  if not sale.pinned then
    sale.pinned = true
    record_terms('begun')
  end
  for _, claim in ipairs(earlier) do
    if claim.state == 'expired' then change('superseded', claim, { state = 'released' }) end
  end
  change('claimed', {
    id = input.id, buyer = input.buyer, quantity = input.quantity, state = 'held',
    claimed_at = now, expires_at = now + input.hold, rev = 0,
  }, input.within and { attempt = input.id, deadline = now + input.within } or {})
  return 'ok'
end)
