-- Makes a buyer's holds match a cart, as one claim. With `attempt` it claims what is missing and pins the claim for
-- a checkout; without, it only frees what the cart no longer has.
-- Input    id (for a new claim), buyer, quantity, sku, attempt, within, hold, per_user, max_lapses, starts_at, ends_at
-- Results  ok, busy, ended, not_started, paused, limit_reached, all_held, sold_out, hold_expired

return transition(batched(function()
  local buyer, quantity = get_buyer(input.buyer), input.quantity
  local claims, units, first = {}, { held = 0, expired = 0 }, {}
  for _, claim in ipairs(buyer.claims) do
    -- A claim that a callback is paying for has left the cart too.
    if units[claim.state] and not claim.checked_out and not claim.callbacks then
      claims[#claims + 1] = claim
      units[claim.state] = units[claim.state] + claim.quantity
      first[claim.state] = first[claim.state] or claim
    end
  end
  local busy = check_in_flight(claims)
  if busy then return busy end
  if not input.attempt and quantity >= units.held then return 'ok' end
  if quantity > units.held then
    local is_new = quantity > units.held + units.expired
    local shortage = check_units(buyer, quantity - units.held)
    local refused = is_new and (check_eligible(buyer) or shortage) or (shortage and 'hold_expired')
    if refused then return refused end
    if not claims[1] and get_claim(input.id) then return 'hold_expired' end
  end

  local kept = quantity > 0 and (first.held or first.expired or new_claim(quantity))
  for _, claim in ipairs(claims) do
    if claim ~= kept then change(claim.state == 'held' and 'released' or 'superseded', claim, { state = 'released' }) end
  end
  if kept then
    local pin = { state = 'held', quantity = quantity, attempt = input.attempt, deadline = input.attempt and now + input.within }
    pin.sku = input.sku
    change(input.attempt and 'paying' or 'reduced', kept, pin)
  end
  return 'ok'
end))
