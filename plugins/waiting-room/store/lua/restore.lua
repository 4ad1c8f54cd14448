-- Redis may have been flushed or rolled back. The workers give back what they know. The embedded store needs none of it.

-- A ballot neither draws nor admits for this long after the last sign of a loss, while the rest is on its way.
local RESTORE_MS = 2000

-- Tickets stay valid as long as the mark does not go back. A new copy id tells every worker of the loss.
local function catch_up()
  local has_lost = input.copy == head.copy and input.cursor > redis.call('LLEN', LOG)
  for i, theirs in ipairs(known.lanes) do
    local lane = lanes[i] or add_lane(theirs.name)
    for _, name in ipairs({ 'joined', 'served', 'admitted' }) do
      if theirs[name] > lane[name] then lane[name], has_lost = theirs[name], true end
    end
    if head.seed == '' and known.closed then lane.drawn = theirs.drawn end
  end
  if known.closed then head.closed = 1 end
  if head.seed == '' then head.seed = known.seed end
  head.round = math.max(head.round, known.round)
  if has_lost then head.copy, head.restoring_until = input.nonce:sub(1, 12), now + RESTORE_MS end
end

-- A move changes the rest of an entry.
local function id_of(entry) return entry and entry:match('^[^:]*') end

-- An entry whose number has gone to someone else gets a new one, if the ballot is still open.
local function restore_entry(number, buyer, entry)
  local lane = lane_of(number) or lanes[1]
  local holder = redis.call('HGET', ENTRIES, number)
  if not holder and number > lane.base and number <= lane.base + lane.joined then
    set_number(buyer, number, entry)
  elseif id_of(holder) ~= id_of(entry) and not number_of(buyer) and head.closed == 0 then
    append_to(lane, buyer, entry)
  end
end

local function restore_pass(place, ends, state)
  local stored_end = end_of(place) or 0
  local has_ended = ends == stored_end and state ~= RUNNING and redis.call('ZSCORE', INSIDE, place)
  if ends > stored_end or has_ended then set_pass(place, ends, state) end
end

local function restore()
  local by_kind = { entry = restore_entry, pass = restore_pass, evicted = evict }
  for _, change in ipairs(input.restored) do by_kind[change[1]](unpack(change, 2)) end
  if #input.restored > 0 then head.restoring_until = now + RESTORE_MS end
end
