-- Makes a restored sale go on from the database's last event, which is this recovery. The sale stays frozen.
-- Input    inquiry, head (that event), terms, gateways
-- Results  ok, overtaken

return recovery(function()
  restore_terms()
  sale.generation, sale.seq, input.nonce = input.head.generation, input.head.seq - 1, input.head.nonce
  sale.recorded = input.head.seq
  record_recovery()
  return 'ok'
end)
