-- A payment failed or never left: its claims are plain holds again, with the time that they had.
-- It goes by buyer and order, since a gateway that lost the reply to `pay` does not know the claims.
-- Input    buyer, order, attempt
-- Results  ok

return transition(batched(function()
  local first = input.order and ids_of_order(input.order)[1]
  local owner = first and get_claim(first) or input
  for _, claim in ipairs(get_buyer(owner.buyer).claims) do
    if claim.attempt == input.attempt then
      change('payment_failed', claim, { state = 'held', attempt = NONE, deadline = NONE })
    end
  end
  return 'ok'
end))
