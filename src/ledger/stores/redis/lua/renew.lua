-- Starts a hold's time anew, once, when the order's request has ended.
-- Input    id, hold, unconfirmed (the shop did not say whether it took the order)
-- Results  ok

return transition(batched(function()
  local claim = get_claim(input.id)
  if claim and claim.state == 'held' and claim.rev == 1 then
    change('renewed', claim, { expires_at = now + input.hold, unconfirmed = input.unconfirmed })
  end
  return 'ok'
end))
