-- Seals a sale that has no open claims. Nothing changes it afterwards, so it can be copied out whole.
-- Input    force (although some events are unread), sinks (those of the caller's config)
-- Results  ok, claims_open, events_unread

return transition(function()
  sweep(SWEEP_FOR_UNITS)
  if sale.held + sale.in_doubt > 0 then return 'claims_open' end
  if not sale.archived then
    local seqs = cursors()
    -- A sink that has no cursor yet has had nothing.
    for _, sink in ipairs(input.sinks or {}) do seqs['sluice-' .. sink] = seqs['sluice-' .. sink] or 0 end
    local read = read_to(seqs)
    if read and read < sale.seq and not input.force then return 'events_unread' end
    count_dropped(sale.seq, read)
    sale.archived = 'sealed'
    record_terms('archived')
  end
  return 'ok'
end, { archived = true })
