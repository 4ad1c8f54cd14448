-- Pins holds for one payment, taking lapsed ones again: those of `order`, or else all of the buyer's. It is all or
-- nothing, because the payment may be for any of them.
-- Input    buyer, attempt, within, per_user, order, lookalike (another id that the shop may take `order` for)
-- Results  ok, no_claim, hold_expired, ambiguous_request, busy (another request that would sell is under way)

local function claims_of_order()
  local claims = {}
  for _, id in ipairs(ids_of_order(input.order)) do claims[#claims + 1] = get_claim(id) or { state = 'released' } end
  if claims[1] then return claims end
  -- An order whose id was never learnt could be this one.
  for _, claim in ipairs(get_buyer(input.buyer).claims) do
    if claim.unnamed then claims[#claims + 1] = claim end
  end
  return claims
end

return transition(batched(function()
  if input.lookalike and ids_of_order(input.lookalike)[1] and not ids_of_order(input.order)[1] then
    return 'ambiguous_request'
  end
  local claims = input.order and claims_of_order() or get_buyer(input.buyer).claims
  local busy = check_in_flight(claims)
  if busy then return busy end

  local payable, lapsed = {}, 0
  for _, claim in ipairs(claims) do
    local retakes = claim.state == 'expired' or (claim.state == 'released' and claim.lapsed and not claim.cancelled)
    if not retakes and not TAKEN[claim.state] then return 'hold_expired' end
    if retakes then lapsed = lapsed + claim.quantity end
    if retakes or claim.state == 'held' then payable[#payable + 1] = claim end
  end
  if not payable[1] then return 'no_claim' end
  if lapsed > 0 and check_units(get_buyer(payable[1].buyer), lapsed) then return 'hold_expired' end

  for _, claim in ipairs(payable) do
    change('paying', claim, { state = 'held', attempt = input.attempt, deadline = now + input.within })
  end
  return 'ok'
end))
