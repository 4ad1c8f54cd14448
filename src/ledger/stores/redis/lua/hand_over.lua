-- Keeps the stage of the one hand-over of a journal that a sale may have under way. ../../../recovery/hand-over.ts
-- describes the stages.
-- Input    id, and one of: offer { name, parts } with duration; from (a stage) with changes; ends; or none, to read it
-- Results  ok, busy (another is under way), not_found (a gateway of an older version is on the roster),
--          overtaken (this one is not at that stage, or is over)

local function offer()
  for _, name in ipairs(redis.call('HKEYS', GATEWAYS)) do
    -- Its journal would go on naming the gateway that left.
    local is_older = name ~= DATABASE_GATEWAY and name ~= input.offer.name and redis.call('HEXISTS', ACKS, name) == 0
    if is_older then return 'not_found' end
  end
  sale.hand_over = with(input.offer, {
    id = input.id, stage = 'offered', ['until'] = now + input.duration, generation = sale.generation,
  })
  record_terms('leaving')
  return 'ok'
end

return transition(function()
  local current = sale.hand_over
  if current and (current['until'] <= now or current.generation ~= sale.generation) then current = nil end
  if input.offer then return current and 'busy' or offer() end
  if not current or current.id ~= input.id or (input.from or current.stage) ~= current.stage then return 'overtaken' end
  if input.changes or input.ends then
    sale.hand_over = input.changes and with(current, input.changes)
    -- The two gateways ask for this themselves, so it is not published.
    redis.call('SET', SALE, cjson.encode(sale))
  end
  return 'ok'
end, { archived = true })
