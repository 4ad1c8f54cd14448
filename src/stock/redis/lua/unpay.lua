-- A payment failed or never left: its claims are plain holds again, with the time that they had.
-- It goes by buyer, since a gateway that lost the reply to `pay` does not know the claims.
-- Input    buyer, attempt
-- Results  ok

return transition(function()
  for _, claim in ipairs(open_claims(get_buyer(input.buyer))) do
    if claim.attempt == input.attempt then
      change('payment_failed', claim, { state = 'held', attempt = NONE, deadline = NONE })
    end
  end
  return 'ok'
end)
