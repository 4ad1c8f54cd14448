-- Writes a batch of recovered claims. The first batch clears all that is derived from claims, but not the claims
-- themselves, so a recovery that dies half way has destroyed nothing that the journals lack.
-- Input    inquiry, first, places (the last that was given out), claims, requests (of the queued ones, by id), news,
--          adjustments, replaces (a database has the whole sale, so the first batch clears all but the events)
-- Results  ok, overtaken

return recovery(function()
  if input.first and input.replaces then
    redis.call('UNLINK', CLAIMS, GATEWAYS, ACKS, NEWS, NEWS_DUE, TOMBSTONES, ADJUSTMENTS, ADJUSTED)
  end
  if input.first then
    redis.call('UNLINK', BUYERS, DUE, INDEX, ORDERS, QUEUE, TURNS)
    sale.held, sale.in_doubt, sale.sold, sale.queued, changed = 0, 0, 0, 0, true
    sale.enqueued, sale.dequeued = input.places, input.places
  end
  for _, claim in ipairs(input.claims) do
    local member = claim.state .. ':' .. claim.id
    if not (unwritten and unwritten[INDEX][member]) and not redis.call('ZSCORE', INDEX, member) then
      if claim.state == 'queued' and claim.place then
        -- Two histories may each have given out the same place.
        claim.place = sale.enqueued + 1
        enqueue(claim.id, claim.place, input.requests[claim.id])
        redis.call('XREADGROUP', 'GROUP', 'gateways', 'recovery', 'STREAMS', QUEUE, '>')
        sale.dequeued = claim.place
        put_in_queue(with(claim, { retry_at = claim.retry_at or claim.claimed_at }))
      end
      put(nil, claim)
    end
  end
  for _, news in ipairs(input.news or {}) do
    local known = get_news(news.order)
    if news.expires_at > (known and known.expires_at or now) then put_news(news) end
  end
  for _, adjustment in ipairs(input.adjustments or {}) do put_adjustment(adjustment) end
  return 'ok'
end)
