-- Writes a batch of recovered claims. The first batch clears all that follows from claims, but not the claims
-- themselves, so a recovery that dies half way has destroyed no evidence.
-- Input    inquiry, first, claims
-- Results  ok, overtaken

return recovery(function()
  if input.first then
    redis.call('UNLINK', BUYERS, DUE, INDEX)
    sale.held, sale.in_doubt, sale.sold, changed = 0, 0, 0, true
  end
  for _, claim in ipairs(input.claims) do
    if not redis.call('ZSCORE', INDEX, claim.state .. ':' .. claim.id) then put(nil, claim) end
  end
  return 'ok'
end)
