-- Pins all of a buyer's holds for one payment, taking lapsed ones again. It is all or nothing, because the payment
-- may be for any of them.
-- Input    buyer, attempt, within, per_user
-- Results  ok, no_claim, hold_expired, busy (another request that would sell is under way)

return transition(function()
  local buyer = get_buyer(input.buyer)
  local under_way, payable, lapsed = {}, {}, 0
  for _, claim in ipairs(open_claims(buyer)) do
    if claim.state == 'held' and claim.attempt then
      under_way[#under_way + 1] = claim
    elseif claim.state ~= 'in_doubt' then
      payable[#payable + 1] = claim
      if claim.state == 'expired' then lapsed = lapsed + claim.quantity end
    end
  end
  if under_way[1] then return under_way[1].attempt == input.attempt and showing(under_way) or 'busy' end
  if not payable[1] then return 'no_claim' end
  if lapsed > 0 and not may_take(buyer, lapsed) then return 'hold_expired' end

  for _, claim in ipairs(payable) do
    change('paying', claim, { state = 'held', attempt = input.attempt, deadline = now + input.within })
  end
  return 'ok'
end)
