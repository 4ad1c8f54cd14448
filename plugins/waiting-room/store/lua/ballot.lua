-- A ballot's draw, which is logged as "!", and its events.

-- A worker computes the draw from the entries, so it must have read them all.
local function take_draw()
  local draw = ballot.draw
  if not draw or head.closed == 0 or head.seed ~= '' or now < head.restoring_until then return end
  if input.copy ~= head.copy or input.cursor ~= redis.call('LLEN', LOG) then return end
  head.seed, head.announced = draw.seed, input.cursor
  redis.call('RPUSH', LOG, '!')
  for _, place in ipairs(draw.dropped) do drop(place) end
end

-- One gateway at a time gets the part of the log that has yet to be announced.
local function unannounced()
  if not (ballot and ballot.announcer) or head.seed == '' then return {} end
  if input.copy == head.copy then head.announced = math.max(head.announced, ballot.announced) end
  if head.announcer ~= ballot.announcer and now < head.announcer_until then return {} end
  head.announcer, head.announcer_until = ballot.announcer, now + input.lease
  return redis.call('LRANGE', LOG, head.announced, head.announced + input.batch - 1)
end
