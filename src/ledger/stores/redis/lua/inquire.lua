-- Asks every running gateway for its journal, or stops asking, while the sale goes on. That shows who is running, even
-- among gateways of an older version.
-- Input    ask (the inquiry's id) or ends (the same)
-- Results  ok, sale_frozen

return transition(function()
  if input.ask or sale.inquiry == input.ends then sale.inquiry, changed = input.ask, true end
  return 'ok'
end, { archived = true })
