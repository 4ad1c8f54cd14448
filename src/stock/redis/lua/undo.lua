-- A gateway gives back its own claim: the shop refused the order, or never got it.
-- If the claim is not here, it may still be on its way, so its id is used up with an empty record.
-- Input    id
-- Results  ok

return transition(function()
  local claim = get_claim(input.id)
  if not claim then
    local empty = { id = input.id, buyer = '', quantity = 0, claimed_at = now, expires_at = now, rev = 0 }
    change('released', empty, { state = 'released' })
  elseif OPEN[claim.state] and (claim.tries or 0) == 0 and (claim.attempt or input.id) == input.id then
    change('released', claim, { state = 'released', lapsed = NONE, attempt = NONE, deadline = NONE })
  end
  return 'ok'
end)
