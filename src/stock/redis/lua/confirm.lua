-- Sells a claim. One that has lost its units takes them again if it can; if not, the buyer has paid for nothing.
-- Input    id, per_user
-- Results  ok, not_found, refund_due, refunded

return transition(function()
  local claim = get_claim(input.id)
  if not claim or claim.quantity == 0 then return 'not_found' end
  if claim.state == 'sold' then return showing({ claim }) end
  if claim.state == 'refund_due' or claim.state == 'refunded' then return showing({ claim }, claim.state) end

  if not TAKEN[claim.state] and not may_take(get_buyer(claim.buyer), claim.quantity) then
    change('refund_due', claim, { state = 'refund_due' })
    return 'refund_due'
  end
  change('sold', claim, { state = 'sold', lapsed = NONE, attempt = NONE, deadline = NONE })
  return 'ok'
end)
