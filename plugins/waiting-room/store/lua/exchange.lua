-- Applies one worker's report, advances the line, and returns its state: the mark as JSON, copy, cursor, lines of the
-- log, inside, a number for each join and each look-up, the bans done, the unannounced lines and where they end.

local WEEK = 604800000

if same_line then catch_up() end
for _, rule in ipairs(input.lanes) do
  if not lane_named[rule.name] and #lanes < input.max_lanes then add_lane(rule.name) end
end
keep_time()

local changes = {}
if same_line then
  restore()
  if ballot then take_draw() end
  take_purchases()
  changes = take_polls()
  for _, eviction in ipairs(input.evictions) do evict(unpack(eviction)) end
  for _, place in ipairs(input.dropped) do drop(place) end
end
for _, pair in ipairs(input.moves) do move(unpack(pair)) end
local numbers, found = {}, {}
for i, asked in ipairs(input.joins) do numbers[i] = join(asked) end
for i, buyer in ipairs(input.lookups) do found[i] = number_of(buyer) or 0 end
local bans_done = take_bans()
expire_passes()
follow_stock()
local inside = admit()
local events = unannounced()

write_head()
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, WEEK) end

local from = input.copy == head.copy and input.cursor <= redis.call('LLEN', LOG) and input.cursor or 0
local unread = redis.call('LRANGE', LOG, from, from + input.batch - 1)
for _, line in ipairs(unread) do changes[#changes + 1] = line end
return {
  encode_mark(), head.copy, from + #unread, changes, inside, numbers, found, bans_done, events, head.announced + #events,
}
