-- Sells a claim.
-- Input    id, per_user
-- Results  ok, not_found, refund_due, refunded

return transition(function()
  local claim = get_claim(input.id)
  if not claim or claim.quantity == 0 then return 'not_found' end
  return sell(claim, {})
end)
