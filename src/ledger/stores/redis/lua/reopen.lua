-- Ends a recovery. The new generation tells gateways that what they saw before has been accounted for.
-- Input    inquiry, terms, gateways, after { generation, seq }: the latest that any journal knew
--          left: gateways that have handed their journals on, which a Redis that was rolled back may still name
--          stay_frozen: only sets the terms, so that the recovery can run other steps first
-- Results  ok, overtaken

return recovery(function()
  if is_automatic() and not holds_lease(sale.lease.holder) then return 'overtaken' end
  restore_terms()
  for _, name in ipairs(input.left or {}) do
    redis.call('HDEL', GATEWAYS, name)
    redis.call('HDEL', ACKS, name)
  end
  local last = redis.call('XREVRANGE', EVENTS, '+', '-', 'COUNT', 1)[1]
  -- If this recovery dies, the next must not take the raised `seq` for a sign that nothing was lost.
  if input.after.seq > sale.seq then sale.frozen = 'lost' end
  sale.seq = math.max(sale.seq, input.after.seq, last and seq_of(last[1]) or 0)
  changed = true
  if input.stay_frozen then return 'ok' end
  sale.generation = math.max(now, input.after.generation + 1, sale.generation + 1)
  record_recovery()
  unfreeze()
  return 'ok'
end)
