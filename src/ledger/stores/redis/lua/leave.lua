-- Takes a gateway off the roster. The caller must have seen to it that a recovery gets its claims from elsewhere.
-- Input    name
-- Results  ok (also if it is not on the roster)

return transition(function()
  redis.call('HDEL', ACKS, input.name)
  if redis.call('HDEL', GATEWAYS, input.name) == 1 then record_terms('left') end
  return 'ok'
end, { archived = true })
