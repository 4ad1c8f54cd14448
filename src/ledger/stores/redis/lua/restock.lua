-- Sets the total stock. What is already taken stays taken, even above the new figure.
-- Input    stock, at (names an edit in the catalogue, which every gateway sends and only the first applies), if_stock
-- Results  ok, changed (the stock is not `if_stock`)

return transition(function()
  if input.if_stock and input.if_stock ~= sale.stock then return 'changed' end
  local is_due = sale.stock ~= input.stock or not sale.pinned or sale.shop_sold_out
  if input.at then is_due = input.at > (sale.restocked_at or 0) end
  if is_due then
    sale.stock, sale.pinned, sale.restocked_at = input.stock, true, input.at or sale.restocked_at
    record_supply('restocked')
  end
  return 'ok'
end)
