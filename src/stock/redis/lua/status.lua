-- Says how the sale stands, and how far the readers of its events have come. Like every step, it first expires what is due.
-- Input    none
-- Results  ok

return transition(function()
  local read = read_to()
  if read ~= sale.read_to then
    sale.read_to = read
    -- This is no event, so it is not published.
    redis.call('SET', SALE, cjson.encode(sale))
  end
  return 'ok'
end, { archived = true })
