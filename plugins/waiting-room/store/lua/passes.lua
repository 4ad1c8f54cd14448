-- Passes, and who is present to get one. A pass is logged as "PLACE UNTIL STATE".

local RUNNING, PASS_WITHDRAWN, EXPIRED = 0, -1, -2

local function end_of(place) return tonumber(redis.call('HGET', ENDS, place)) end

-- The ends are compared, since a gateway that does not know of withdrawals may have given the place another pass.
local function is_withdrawn(place, ends) return ends ~= nil and tonumber(redis.call('HGET', WITHDRAWN, place)) == ends end

local function note_present(places)
  if #places == 0 then return end
  local order, times = {}, {}
  for i, place in ipairs(places) do
    order[2 * i - 1], order[2 * i], times[2 * i - 1], times[2 * i] = place, place, place, now
  end
  redis.call('ZADD', PRESENT, unpack(order))
  redis.call('HSET', SEEN, unpack(times))
end

local function note_absent(place)
  redis.call('ZREM', PRESENT, place)
  redis.call('HDEL', SEEN, place)
end

local function set_pass(place, ends, state)
  redis.call('HSET', ENDS, place, ends)
  redis.call('RPUSH', LOG, place .. ' ' .. ends .. ' ' .. state)
  if state == RUNNING then redis.call('ZADD', INSIDE, ends, place) else redis.call('ZREM', INSIDE, place) end
  if state == PASS_WITHDRAWN then
    redis.call('HSET', WITHDRAWN, place, ends)
    note_present({ place })
  else
    redis.call('HDEL', WITHDRAWN, place)
    note_absent(place)
  end
end

-- A place with an end, even one of 0, gets no pass again.
local function drop(place)
  note_absent(place)
  redis.call('ZREM', INSIDE, place)
  redis.call('HDEL', WITHDRAWN, place)
  redis.call('HSETNX', ENDS, place, 0)
end

local function take_purchases()
  for _, pass in ipairs(input.bought) do set_pass(pass[1], math.max(pass[2], end_of(pass[1]) or 0), head.round) end
end

-- Returns the passes that the worker seems not to know of.
local function take_polls()
  local passes, waiting = {}, {}
  if #input.seen == 0 then return passes end
  for i, ends in ipairs(redis.call('HMGET', ENDS, unpack(input.seen))) do
    local place = input.seen[i]
    if ends and not is_withdrawn(place, tonumber(ends)) then
      passes[#passes + 1] = place .. ' ' .. ends
    else
      waiting[#waiting + 1] = place
    end
  end
  note_present(waiting)
  return passes
end

-- Gives the state to unused passes that end by this time. Returns whether there were any.
local function end_passes(ending_by, state)
  local found = redis.call('ZRANGEBYSCORE', INSIDE, '-inf', ending_by, 'WITHSCORES', 'LIMIT', 0, input.batch)
  for i = 1, #found, 2 do set_pass(tonumber(found[i]), tonumber(found[i + 1]), state) end
  return #found > 0
end

local function expire_passes()
  if ballot then end_passes(now, EXPIRED) else redis.call('ZREMRANGEBYSCORE', INSIDE, '-inf', now) end
end

-- Unused passes are withdrawn when the stock runs out. Otherwise their holders would race for a unit that comes back.
local function follow_stock()
  if input.out and redis.call('EXISTS', ENDS) == 1 then
    head.out = 1
    if end_passes('+inf', PASS_WITHDRAWN) then head.withdrawn_at = now end
  elseif head.out == 1 and input.allowed > 0 then
    head.out, head.round = 0, head.round + 1
  end
end
