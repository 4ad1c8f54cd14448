-- Opens the sale if it is new, and notes that a gateway takes part. It never refills a sale that has begun.
-- Input    stock, starts_at, gateway { name, address }
-- Results  ok, sale_frozen

return transition(function()
  if sale.archived then return 'ok' end
  local new = sale.seq == 0
  if new and redis.call('EXISTS', CLAIMS, EVENTS) > 0 then return freeze('lost') end
  -- A sale that should be under way and is not here may have been lost along with our journal.
  if new and input.starts_at and input.starts_at <= now then return freeze('unknown') end

  local joined = input.gateway and redis.call('HSET', GATEWAYS, input.gateway.name, input.gateway.address) == 1
  if new or (not sale.pinned and sale.stock ~= input.stock) then
    sale.stock = input.stock
    record_terms(new and 'opened' or 'restocked')
  elseif joined then
    record_terms('joined')
  end
  if joined then note_join(input.gateway.name) end
  return 'ok'
end, { unopened = true, archived = true })
