-- Notes which terms, and so which roster, a gateway has in its journal, and says who has yet to learn that it joined.
-- ACKS has for each gateway { knows, joined, at }: those terms, and the terms and the time of its first such call.
-- Input    gateway { name, address }, knows (a terms_seq)
-- Results  ok, with joined_at and `unaware`: for each such gateway, whether it has ever acknowledged anything

return transition(function()
  local name = input.gateway.name
  -- Another process with the same state directory may have taken the name off the roster.
  local has_rejoined = redis.call('HSET', GATEWAYS, name, input.gateway.address) == 1
  if has_rejoined then
    record_terms('joined')
    note_join(name)
  end
  local own = not has_rejoined and decode(redis.call('HGET', ACKS, name))
    or { knows = 0, joined = sale.terms_seq, at = now }
  own.knows = math.max(own.knows, input.knows)
  redis.call('HSET', ACKS, name, cjson.encode(own))

  extras.joined_at, extras.unaware = own.at, {}
  for _, other in ipairs(redis.call('HKEYS', GATEWAYS)) do
    local ack = other == DATABASE_GATEWAY and { knows = sale.recorded or 0 } or decode(redis.call('HGET', ACKS, other))
    if other ~= name and (not ack or ack.knows < own.joined) then extras.unaware[other] = ack ~= nil end
  end
  return 'ok'
end)
