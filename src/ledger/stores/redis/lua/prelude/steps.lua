-- How a step is run and answered.

local function freeze(why)
  sale.frozen, changed = why, true
  return 'sale_frozen'
end

local function is_intact()
  for _, mark in ipairs(input.seen) do
    if not has_event(mark) then return false end
  end
  -- Redis can also lose single keys.
  if sale.dequeued < sale.enqueued and sale.queued > 0 and redis.call('EXISTS', QUEUE) == 0 then return false end
  return sale.held + sale.in_doubt + sale.sold == 0 or redis.call('EXISTS', CLAIMS, BUYERS, INDEX) == 3
end

-- The reply's JSON, in pieces that are joined once, since Lua hashes every byte of every string that it makes. A step
-- may add members of its own, each followed by a comma.
local pieces, piece_count = { '{' }, 1

local function add_json(before, value, after)
  pieces[piece_count + 1], pieces[piece_count + 2], pieces[piece_count + 3] = before, value, after
  piece_count = piece_count + 3
end

-- The JSON of the claims that the step shows, without the brackets.
local function json_of_shown()
  if not shown[2] then return shown[1] and json_of_claim(shown[1]) or '' end
  local texts = {}
  for i, claim in ipairs(shown) do texts[i] = json_of_claim(claim) end
  return table.concat(texts, ',')
end

local function reply(code)
  flush()
  if changed then redis.call('SET', SALE, cjson.encode(sale)) end
  sale.now = now
  sale.next_due = tonumber(redis.call('ZRANGE', DUE, 0, 0, 'WITHSCORES')[2])
  local oldest = sale.queued > 0 and redis.call('ZRANGEBYLEX', INDEX, '[queued:', '(queued;', 'LIMIT', 0, 1)[1]
  oldest = oldest and stored_claim(oldest:sub(#'queued:' + 1))
  if oldest then
    sale.oldest_queued = { id = oldest.id, at = oldest.claimed_at }
    sale.next_retry = tonumber(redis.call('ZRANGEBYSCORE', TURNS, '-inf', '(+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2])
  end
  local status = cjson.encode(sale)
  -- An ACL may forbid this; the gateways' polls make up for it.
  if changed then redis.pcall('PUBLISH', input.channel, status) end
  local gateways = input.terms_seq ~= sale.terms_seq and redis.call('HGETALL', GATEWAYS) or {}
  if input.terms_seq and input.terms_seq ~= sale.terms_seq then send_adjustments_after(input.terms_seq) end
  extras.gateways = gateways[1] and gateways
  for name, value in pairs(extras) do add_json('"' .. name .. '":', cjson.encode(value), ',') end
  add_json('"status":', status, ',')
  add_json('"code":"' .. code .. '","claims":[', json_of_shown(), ']}')
  return table.concat(pieces)
end

-- Whether the step belongs to the recovery that is under way, and Redis has had all of that recovery's earlier steps.
-- `step` counts them from 1. A failover can lose some and keep the inquiry, and the sale would then lack claims.
local function continues_recovery()
  if not input.inquiry or input.inquiry ~= sale.inquiry then return false end
  if not input.step then return true end
  if input.step > 1 and input.step - 1 ~= sale.recovery_step then return false end
  sale.recovery_step, changed = input.step, true
  return true
end

-- Runs a step on a sale that is whole and up to date. `allow` may let it run on an unopened or an archived one.
local function transition(step, allow)
  allow = allow or {}
  -- A recovery applies the settlements that gateways owe before it reopens the sale.
  if sale.frozen and not continues_recovery() then return reply('sale_frozen') end
  if not is_intact() then return reply(freeze('lost')) end
  if sale.seq == 0 and not allow.unopened then return reply('no_sale') end
  if sale.archived and not allow.archived then return reply('ended') end
  if input.recorded then sale.recorded = math.max(input.recorded, sale.recorded or 0) end
  sweep(SWEEP_PER_STEP)
  return reply(step())
end

-- Makes a step run for each input in `batch`, in order, with a result for each in `results`. Without `batch` it runs once.
-- Each input has only what differs from the one before it, and null for what it lacks.
local function batched(step)
  if not input.batch then return step end
  return function()
    local ids, buyers = {}, {}
    for _, one in ipairs(input.batch) do
      if one.id ~= NONE then ids[#ids + 1] = one.id end
      if one.buyer ~= NONE then buyers[#buyers + 1] = one.buyer end
    end
    prefetch(CLAIMS, ids)
    prefetch(BUYERS, buyers)
    local last = #input.batch
    for i, one in ipairs(input.batch) do
      assign(input, one)
      local head = (i == 1 and '"results":[{"code":"' or '{"code":"') .. step() .. '","claims":['
      add_json(head, json_of_shown(), i == last and ']}],' or ']},')
      shown = {}
    end
    return 'ok'
  end
end

-- Runs a step of the recovery that `input.inquiry` names, unless another has begun since, or Redis has lost a step.
local function recovery(step)
  return reply(continues_recovery() and step() or 'overtaken')
end
