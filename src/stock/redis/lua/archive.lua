-- Seals a sale that has no open claims. Nothing changes it afterwards, so it can be copied out whole.
-- Input    none
-- Results  ok, claims_open

return transition(function()
  if sale.held + sale.in_doubt > 0 then return 'claims_open' end
  if not sale.archived then
    sale.archived = 'sealed'
    record_terms('archived')
  end
  return 'ok'
end, { archived = true })
