-- Takes, renews or gives up the right to recover the sale. A command takes it from anyone, and a gateway only if the
-- sale is frozen and nobody has it.
-- Input    holder, action (take, renew or release), duration
--          to take: automatic (for a gateway), early (before the `retry_at` of `blocked`),
--                   generation (for a command: the one that it found frozen)
--          to release: blocked (why the sale stays frozen), retry_in
-- Results  ok, busy, not_found (the sale needs no recovery), overtaken

-- A command of an older version takes no lease. It is given this long from the time when its work is first seen.
local UNLEASED_MS = 15000

-- This is no news to the gateways, so it is not published.
local function save(holder, duration, automatic)
  sale.lease = {
    holder = holder, ['until'] = now + duration, automatic = automatic,
    inquiry = sale.inquiry, generation = sale.generation,
  }
  redis.call('SET', SALE, cjson.encode(sale))
end

local function take_for_gateway()
  if not sale.frozen then return 'not_found' end
  local lease = sale.lease
  local is_unleased = sale.inquiry ~= (lease and lease.inquiry) or (not lease and sale.frozen == 'recovering')
  if is_unleased then
    save('command', UNLEASED_MS)
    return 'busy'
  end
  -- The last test is for a clock that was set back.
  if lease and lease['until'] > now and lease['until'] <= now + UNLEASED_MS then return 'busy' end
  if sale.blocked and sale.blocked.retry_at > now and not input.early then return 'busy' end
  save(input.holder, input.duration, true)
  return 'ok'
end

local function take_for_command()
  if not sale.frozen and input.generation and sale.generation > input.generation then return 'not_found' end
  save(input.holder, input.duration)
  return 'ok'
end

-- An older version's recovery leaves these behind. One from a database raises the generation before it is over.
local is_under_way = sale.lease and sale.inquiry and sale.inquiry == sale.lease.inquiry
if sale.lease and sale.lease.generation ~= sale.generation and not is_under_way then
  sale.lease, sale.blocked = nil, nil
end

if input.action == 'take' then return reply(input.automatic and take_for_gateway() or take_for_command()) end
if not holds_lease(input.holder) then return reply('overtaken') end
if input.action == 'renew' then
  save(input.holder, input.duration, sale.lease.automatic)
  return reply('ok')
end
if input.blocked then
  sale.blocked, changed = input.blocked, true
  sale.blocked.at, sale.blocked.retry_at = now, now + input.retry_in
end
save(nil, 0)
return reply('ok')
