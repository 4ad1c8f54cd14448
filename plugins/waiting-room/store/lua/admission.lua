-- Who gets the next pass.

local steps_left = input.batch

-- Advances the lane's `served` past absent buyers, towards this place. Returns whether it got there.
local function skip_to(lane, place)
  local gap = math.max(0, place - lane.base - 1 - lane.served)
  local step = now >= head.skip_from and math.min(gap, math.floor(lane.skips)) or 0
  lane.served, lane.skips = lane.served + step, lane.skips - step
  return step == gap
end

-- Returns the first place of the lane that wants a pass, if any, and whether the line has reached it.
-- A ballot's entrants want one without being present.
local function front_of(lane)
  local last_entrant = lane.base + (ballot and lane.drawn or 0)
  while steps_left > 0 do
    local place = tonumber(redis.call('ZRANGEBYSCORE', PRESENT, lane.base, lane.base + lane.joined, 'LIMIT', 0, 1)[1])
    local unreached = lane.base + lane.served + 1
    if unreached <= last_entrant and not (place and place < unreached) then
      if not end_of(unreached) then return unreached, true end
      lane.served = lane.served + 1
    elseif not place then
      skip_to(lane, lane.base + lane.joined + 1)
      return nil, false
    elseif place <= last_entrant or now - (tonumber(redis.call('HGET', SEEN, place)) or 0) <= input.presence then
      return place, skip_to(lane, place)
    else
      note_absent(place)
    end
    steps_left = steps_left - 1
  end
end

-- Lists of the lanes of one priority, highest first.
local function by_priority()
  local groups, priority = {}, nil
  for _, rule in ipairs(input.lanes) do
    local lane = lane_named[rule.name]
    if rule.priority ~= priority then groups[#groups + 1], priority = {}, rule.priority end
    if lane then
      lane.weight = rule.weight
      table.insert(groups[#groups], lane)
    end
  end
  for _, lane in ipairs(lanes) do
    if not lane.weight then lane.weight, groups[#groups + 1] = 1, { lane } end
  end
  return groups
end

-- Lanes of one priority take turns by smooth weighted round robin. A lane that is still skipping absent buyers keeps
-- passes from lower priorities only for those who are present in it.
local function next_place(groups, free)
  for _, group in ipairs(groups) do
    local waiting, best, best_place = {}, nil, nil
    for _, lane in ipairs(group) do
      local place, is_reached = front_of(lane)
      if steps_left == 0 or (not is_reached and lane.served < lane.joined and now < head.skip_from) then return nil end
      if place then waiting[#waiting + 1] = lane end
      if is_reached and (not best or lane.turn + lane.weight > best.turn + best.weight) then best, best_place = lane, place end
    end
    if best then
      for _, lane in ipairs(waiting) do
        lane.turn = lane.turn + lane.weight
        best.turn = best.turn - lane.weight
      end
      return best_place
    end
    for _, lane in ipairs(waiting) do free = free - redis.call('ZCOUNT', PRESENT, lane.base, lane.base + lane.joined) end
    if free <= 0 then return nil end
  end
end

local function give_pass(place)
  local lane, ends = lane_of(place), end_of(place) or 0
  -- It may have ended meanwhile. A new pass would let orders that the shop rejects keep the last unit for ever.
  local resumes = ends > head.withdrawn_at and now - head.withdrawn_at < input.resume
  set_pass(place, resumes and ends or math.max(now + input.pass, ends), RUNNING)
  lane.served, lane.admitted = math.max(lane.served, place - lane.base), lane.admitted + 1
end

-- Returns the number of unused passes.
local function admit()
  local inside = redis.call('ZCARD', INSIDE)
  if head.seed == '' or (ballot and now < head.restoring_until) then return inside end
  local allowed = head.round > 1 and math.min(input.allowed, input.available) or input.allowed
  local groups = by_priority()
  while steps_left > 0 and inside < allowed and head.credit >= 1 do
    local place = next_place(groups, allowed - inside)
    if not place then break end
    give_pass(place)
    inside, head.credit, steps_left = inside + 1, head.credit - 1, steps_left - 1
  end
  return inside
end
