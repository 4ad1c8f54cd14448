-- Removes a sealed sale's data. Its small record stays, so that a config which still names the sale cannot reopen it.
-- Input    none
-- Results  ok, not_archived

return transition(function()
  if not sale.archived then return 'not_archived' end
  if sale.archived == 'sealed' then
    redis.call('UNLINK', CLAIMS, BUYERS, DUE, INDEX, EVENTS, GATEWAYS, ORDERS, QUEUE, TURNS, NEWS, NEWS_DUE, TOMBSTONES)
    redis.call('UNLINK', ADJUSTMENTS, ADJUSTED, ACKS)
    sale.archived, sale.unlisted, sale.sold = 'purged', sale.unlisted + sale.sold, 0
    sale.seq, sale.nonce, changed = sale.seq + 1, input.nonce, true
    -- With the events gone, no gateway's last event can be looked up: a new generation skips that check.
    sale.terms_seq, sale.generation = sale.seq, math.max(now, sale.generation + 1)
  end
  return 'ok'
end, { archived = true })
