-- Reads what many buyers have, for their own status. A buyer who has nothing is left out.
-- Input    buyers
-- Results  ok, with `buyers`: for each, `buyer`, `units`, the open `claims`, and `sold_at` if that is recent

local RECENT_MS = 60000 -- model/records.ts has the same figure.

return transition(function()
  local found = {}
  for i, record in ipairs(redis.call('HMGET', BUYERS, unpack(input.buyers))) do
    if record then
      local id = input.buyers[i]
      local buyer = get_buyer(id)
      local sold_at = buyer.sold_at and now - buyer.sold_at < RECENT_MS and buyer.sold_at or nil
      if buyer.units + #buyer.claims > 0 then
        found[#found + 1] = { buyer = id, units = buyer.units, claims = buyer.claims[1] and buyer.claims, sold_at = sold_at }
      end
    end
  end
  extras.buyers = found[1] and found
  return 'ok'
end)
