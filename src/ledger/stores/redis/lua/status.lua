-- Says how the sale stands, and how far the readers of its events have come. It also does the bulk of the sweeping, so
-- that the steps which buyers wait for stay short.
-- Input    per_user (given by gateways)
-- Results  ok

local RECENT_MS, MAX_RECENT = 120000, 500

-- An older gateway may have set an order's id without applying its news. That happens soon after the news, or never.
local function apply_missed_news()
  local since = now + NEWS_TTL_MS - RECENT_MS
  for _, order in ipairs(redis.call('ZREVRANGEBYSCORE', NEWS_DUE, '+inf', since, 'LIMIT', 0, MAX_RECENT)) do
    local ids = ids_of_order(order)
    local news = ids[1] and get_news(order)
    for _, id in ipairs(news and not news.applied and ids or {}) do apply_news(news, id) end
  end
end

local recorded = sale.recorded

return transition(function()
  sweep(SWEEP_PER_POLL)
  forget_news(redis.call('ZRANGEBYSCORE', NEWS_DUE, '-inf', now, 'LIMIT', 0, SWEEP_PER_POLL))
  if input.per_user and not sale.archived then apply_missed_news() end
  note_readers(recorded ~= sale.recorded)
  return 'ok'
end, { archived = true })
