-- An operator or the shop gives a claim up. A sold one needs `refund`, so that a late release frees no paid unit.
-- Input    id, refund
-- Results  ok, not_found, already_sold

return transition(function()
  local claim = get_claim(input.id)
  if not claim or claim.quantity == 0 then return 'not_found' end
  local paid = claim.state == 'sold' or claim.state == 'refund_due'
  if claim.state == 'sold' and not input.refund then return showing({ claim }, 'already_sold') end
  if not OPEN[claim.state] and not (paid and input.refund) then return showing({ claim }) end

  local state = paid and 'refunded' or 'released'
  change(state, claim, { state = state, attempt = NONE, deadline = NONE })
  return 'ok'
end)
