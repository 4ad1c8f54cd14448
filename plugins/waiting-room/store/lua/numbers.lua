-- Handing out numbers, and taking them away. An eviction is logged as "-NUMBER BARRED_UNTIL", which gateways that know
-- of no evictions take for the pass of a place that nobody has. A ballot's entry is logged as "+ NUMBER BUYER ENTRY".

local ADDRESS_FULL, ROOM_FULL, NOT_INVITED, INVITATION_USED = -1, -2, -3, -4

local function number_of(buyer) return tonumber(redis.call('HGET', NUMBERS, buyer)) end

local function set_number(buyer, number, entry)
  redis.call('HSET', NUMBERS, buyer, number)
  if not entry then return end
  redis.call('HSET', ENTRIES, number, entry)
  redis.call('RPUSH', LOG, '+ ' .. number .. ' ' .. buyer .. ' ' .. entry)
end

local function evict(number, barred_until)
  if redis.call('HSETNX', EVICTED, number, barred_until) == 1 then
    redis.call('RPUSH', LOG, '-' .. number .. ' ' .. barred_until)
  end
end

-- Returns how many of the bans are done with.
local function take_bans()
  local left = input.batch
  for i, tag in ipairs(input.bans) do
    for _, member in ipairs(redis.call('ZRANGEBYLEX', TAGS, '(' .. tag .. ' ', '(' .. tag .. '!', 'LIMIT', 0, left)) do
      redis.call('ZREM', TAGS, member)
      evict(tonumber(member:sub(#tag + 2)), now + input.ban_bar)
      left = left - 1
    end
    if left == 0 then return i - 1 end
  end
  return #input.bans
end

-- An entry is "ID", "ID:ACCOUNT" or "ID::MOVES". Returns nil if it may move no more.
local function moved_entry(entry, account)
  local id, sealed, moves = entry:match('^([^:]*):?([^:]*):?(.*)$')
  if sealed ~= '' then return entry end
  if account then return id .. ':' .. account end
  moves = tonumber(moves) or 0
  if moves < input.entry_moves then return id .. '::' .. (moves + 1) end
end

local function move(from, to, account)
  local number = number_of(from)
  if not number or number_of(to) then return end
  local former = redis.call('HGET', ENTRIES, number)
  local entry = former and moved_entry(former, account)
  if former and not entry then return end
  redis.call('HDEL', NUMBERS, from)
  set_number('moved ' .. number, number)
  set_number(to, number, entry)
end

local function is_spent(number, spent)
  if not (same_line and spent and spent[1] == number) then return false end
  local ends = end_of(spent[2])
  return (ends or 0) <= now and not is_withdrawn(spent[2], ends)
end

local function is_full()
  local joined = 0
  for _, lane in ipairs(lanes) do joined = joined + lane.joined end
  return joined >= input.capacity
end

local function is_used_up(invitation, buyer)
  local uses = redis.call('HMGET', INVITATIONS, invitation[1], invitation[1] .. ' ' .. buyer)
  return uses[2] or (tonumber(uses[1]) or 0) >= invitation[2]
end

local function append_to(lane, buyer, entry)
  lane.joined = lane.joined + 1
  local number = lane.base + lane.joined
  set_number(buyer, number, head.closed == 0 and entry)
  return number
end

local function join(asked)
  local buyer, lane, invitation = asked.buyer, lane_named[asked.lane or ''], asked.invitation
  local old = number_of(buyer)
  local barred_until = old and tonumber(redis.call('HGET', EVICTED, old))
  -- A ballot may have closed since the worker last heard, and a new number would then have no entry.
  local replaces = old and not barred_until and same_line and old == asked.replaces and not (ballot and head.closed == 1)
  local must_qualify = not old
  if old and not replaces then
    if barred_until and barred_until > now or not (barred_until or is_spent(old, asked.spent)) then return old end
    -- An eviction also takes away the right to be in a room that is by invitation.
    must_qualify = barred_until and input.invitation_only
    -- A lane serves a buyer once, or one who never buys could keep a unit from all the other lanes.
    if not must_qualify then lane, invitation = input.invitation_only and lane_of(old) or lanes[1], nil end
  end
  if must_qualify and not asked.lane then return NOT_INVITED end
  if not lane or is_full() then return ROOM_FULL end
  if invitation and is_used_up(invitation, buyer) then return INVITATION_USED end
  if not old and input.per_address > 0 then
    if (tonumber(redis.call('HGET', ADDRESSES, asked.address)) or 0) >= input.per_address then return ADDRESS_FULL end
    redis.call('HINCRBY', ADDRESSES, asked.address, 1)
  end
  if invitation then
    redis.call('HINCRBY', INVITATIONS, invitation[1], 1)
    redis.call('HSET', INVITATIONS, invitation[1] .. ' ' .. buyer, 1)
  end
  if replaces then evict(old, 0) end
  local number = append_to(lane, buyer, asked.entry)
  for _, tag in ipairs(asked.tags) do redis.call('ZADD', TAGS, 0, tag .. ' ' .. number) end
  if head.closed == 1 and lane.joined <= lane.served + input.reach then note_present({ number }) end
  return number
end
