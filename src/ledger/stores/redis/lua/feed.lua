-- Moves a sink's cursor, takes or gives up its lease, and reads the events that follow. The cursor is a consumer group,
-- so that the stream keeps what the sink has yet to get. The step's own key is the lease.
-- Input    sink, holder, lease (milliseconds; 0 gives it up), count, done (the id of the last event that was confirmed)
--          has_database, and then start: where a cursor that Redis lacks begins
-- Results  ok, with `events` and `is_leased`; not_found (there is no cursor, and `start` is needed)

local GROUP, LEASE = 'sluice-' .. input.sink, KEYS[#KEYS]

local function acknowledge(id)
  local mark = { generation = sale.generation, seq = seq_of(id), nonce = id:match('%d+$') }
  -- After a rollback, another event may have this seq. One from the database is final, even if the stream lacks it.
  if mark.seq > sale.seq or not (input.has_database or has_event(mark)) then return end
  -- A gateway of the first release leaves the event that it is sending pending.
  for _, pending in ipairs(redis.call('XPENDING', EVENTS, GROUP, '-', id, 10)) do
    redis.call('XACK', EVENTS, GROUP, pending[1])
  end
  redis.call('XGROUP', 'SETID', EVENTS, GROUP, id)
end

if sale.frozen or sale.seq == 0 then return reply('ok') end
if redis.call('EXISTS', EVENTS) == 0 then
  note_readers()
  return reply('ok')
end

local cursor = cursors()[GROUP]
if not cursor then
  if input.has_database and not input.start then return reply('not_found') end
  cursor = math.min(input.start or 0, sale.seq)
  redis.call('XGROUP', 'CREATE', EVENTS, GROUP, cursor .. '-0')
end
if input.done and seq_of(input.done) > cursor then acknowledge(input.done) end
note_readers()

cursor = sale.sent[input.sink]
if (redis.call('GET', LEASE) or input.holder) == input.holder then
  extras.is_leased = input.lease > 0 and cursor < sale.seq or nil
  if extras.is_leased then redis.call('SET', LEASE, input.holder, 'PX', input.lease) else redis.call('DEL', LEASE) end
end
-- Without the lease, one event tells how old the backlog is.
local events = redis.call('XRANGE', EVENTS, cursor + 1, '+', 'COUNT', extras.is_leased and input.count or 1)
extras.events = events[1] and events
return reply('ok')
