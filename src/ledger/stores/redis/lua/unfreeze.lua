-- Ends a recovery from the database.
-- Input    inquiry, unlisted
-- Results  ok, overtaken

return recovery(function()
  unfreeze()
  if sale.unlisted ~= input.unlisted then
    sale.unlisted = input.unlisted
    record_terms('restocked')
  end
  return 'ok'
end)
