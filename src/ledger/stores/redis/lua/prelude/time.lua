-- The changes that time makes: holds run out, and overdue answers become doubts. A claim is brought up to date when a
-- step reads it, so no step depends on how far the sweep has come.

-- A queued order gets no more tries. Its units come back only if no attempt can have reached the shop.
local function given_up(failure, reached)
  if reached then return 'in_doubt', { state = 'in_doubt', failure = failure } end
  return 'failed', { state = 'failed', failure = failure, attempt = NONE, deadline = NONE }
end

-- The event and the changes for a queued order whose attempt had no clear result.
local function after_attempt(claim, tries, reached, retry_at)
  if reached and not claim.idempotent then return given_up('no_verdict', true) end
  if tries >= claim.max_tries then return given_up('tries', reached) end
  if now >= claim.expires_at then return given_up('age', reached) end
  return 'requeued', { tries = tries, reached = reached or nil, retry_at = retry_at, attempt = NONE, deadline = NONE }
end

local function overdue(claim)
  if claim.state == 'queued' then
    if claim.attempt then return after_attempt(claim, claim.tries, true, now) end
    return given_up('age', claim.reached)
  end
  if claim.attempt or claim.callbacks then return 'in_doubt', { state = 'in_doubt' } end
  return 'expired', { state = 'expired', lapsed = true }
end

local function get_claim(id)
  local claim = stored_claim(id)
  if not claim or (due_of(claim) or math.huge) > now then return claim end
  local event, changes = overdue(claim)
  local new = with(claim, changes)
  record(event, 'claim', put(claim, new))
  return new
end

-- A buyer's `units` and `lapses`, and in `claims` those that are queued, held, in doubt or expired, oldest first.
local function get_buyer(id)
  local ids, claims = {}, {}
  for claim_id in pairs(stored_buyer(id).open) do ids[#ids + 1] = claim_id end
  table.sort(ids)
  for _, claim_id in ipairs(ids) do
    local claim = get_claim(claim_id)
    if claim and OPEN[claim.state] then claims[#claims + 1] = claim end
  end
  local buyer = stored_buyer(id)
  return { units = buyer.units, lapses = buyer.lapses, sold_at = buyer.sold_at, claims = claims }
end

-- Set once a sweep has left no claim overdue.
local is_swept = false

-- Brings up to `limit` overdue claims up to date. Returns whether there were any.
local function sweep(limit)
  flush()
  local ids = redis.call('ZRANGEBYSCORE', DUE, '-inf', digits(now), 'LIMIT', 0, limit)
  for _, id in ipairs(ids) do
    local seq, claim = sale.seq, get_claim(id)
    -- An older gateway, which ignores `callbacks`, has set the wrong due time.
    if sale.seq == seq then redis.call('ZADD', DUE, due_of(claim), id) end
  end
  flush()
  is_swept = #ids < limit
  return ids[1] ~= nil
end

local swept_for_units = 0

-- Whether that many units are free, counting those of holds that are overdue.
local function is_available(quantity)
  while quantity > available() and swept_for_units < SWEEP_FOR_UNITS and sweep(1) do
    swept_for_units = swept_for_units + 1
  end
  return quantity <= available()
end
