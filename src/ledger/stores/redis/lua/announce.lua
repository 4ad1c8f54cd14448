-- Adds a plugin's events to the stream. They change nothing else. A repeat adds them again, and receivers drop it.
-- Input    type, items { key, data (JSON text) }
-- Results  ok

return transition(function()
  for _, item in ipairs(input.items) do record(input.type, 'stock', sale.stock, 'key', item.key, 'data', item.data) end
  return 'ok'
end)
