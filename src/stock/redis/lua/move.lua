-- A buyer has a new session, and their open claims follow it, as far as its limit allows.
-- Input    buyer, to, per_user
-- Results  ok

return transition(function()
  for _, claim in ipairs(input.buyer ~= input.to and open_claims(get_buyer(input.buyer)) or {}) do
    -- A payment that is under way finds its claims by their buyer.
    local paying = claim.state ~= 'queued' and claim.attempt and claim.attempt ~= claim.id
    local fits = not TAKEN[claim.state] or get_buyer(input.to).units + claim.quantity <= input.per_user
    if fits and not paying then change('moved', claim, { buyer = input.to }) end
  end
  return 'ok'
end)
