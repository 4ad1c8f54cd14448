-- The shop has taken an order. The claim is sold, or with `hold`, waits that long for its payment.
-- Input    id, attempt, per_user, hold, order (the shop's id for it), checked_out, answer
-- Results  ok, not_found, refund_due, refunded

return transition(function()
  local claim = get_claim(input.id)
  if not claim or claim.quantity == 0 then return 'not_found' end
  keep_answer()
  local facts = { order = claim.order or input.order, unnamed = input.order and NONE, checked_out = input.checked_out }
  local news = facts.order ~= claim.order
  if not input.hold and claim.state ~= 'sold' then return sell(claim, facts) end

  local waiting = (claim.state == 'held' or claim.state == 'in_doubt') and claim.attempt == input.attempt
  if claim.state == 'queued' or (waiting and (input.attempt or news)) then
    facts.state, facts.expires_at, facts.attempt, facts.deadline = 'held', now + input.hold, NONE, NONE
  elseif not news then
    return 'ok'
  end
  change('ordered', claim, facts)
  return 'ok'
end)
