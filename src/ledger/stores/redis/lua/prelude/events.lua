-- The stream of events. Its ids are SEQ-NONCE.

local function seq_of(id)
  return tonumber(id:match('^%d+'))
end

-- Each sink's cursor is a consumer group.
local SINKS = { ['sluice-webhook'] = 'webhook', ['sluice-amqp'] = 'amqp', ['sluice-kafka'] = 'kafka' }

-- By consumer group, the last event that it has acknowledged.
local function cursors()
  local seqs = {}
  for _, flat in ipairs(redis.call('EXISTS', EVENTS) == 1 and redis.call('XINFO', 'GROUPS', EVENTS) or {}) do
    local group = {}
    for i = 1, #flat, 2 do group[flat[i]] = flat[i + 1] end
    seqs[group.name] = group.pending > 0 and seq_of(redis.call('XPENDING', EVENTS, group.name)[2]) - 1
      or seq_of(group['last-delivered-id'])
  end
  return seqs
end

-- The last event that every group has acknowledged, if there are any groups.
local function read_to(seqs, without_sinks)
  local least
  for group, seq in pairs(seqs) do
    if not (without_sinks and SINKS[group]) then least = math.min(least or seq, seq) end
  end
  return least
end

-- Copies the cursors into the sale's record, from which gateways know that an idle sale has unsent events.
local function note_readers(is_stale)
  local seqs, sent = cursors(), {}
  for group, sink in pairs(SINKS) do
    sent[sink] = seqs[group]
    is_stale = is_stale or sent[sink] ~= (sale.sent and sale.sent[sink])
  end
  local read = read_to(seqs)
  if not is_stale and read == sale.read_to then return end
  sale.read_to, sale.sent = read, next(sent) and sent
  -- This is no event, so it is not published.
  redis.call('SET', SALE, cjson.encode(sale))
end

-- Notes how many events up to `seq` are about to go unread.
local function count_dropped(seq, read)
  local oldest = redis.call('XRANGE', EVENTS, '-', '+', 'COUNT', 1)[1]
  local dropped = read and oldest and seq - math.max(read, seq_of(oldest[1]) - 1) or 0
  if dropped > 0 then sale.events_dropped = (sale.events_dropped or 0) + dropped end
end

-- Events are kept for the database, whatever `events.max` says, up to this many.
local MAX_UNRECORDED = 100000

local function trim()
  local seqs = cursors()
  local read = read_to(seqs)
  local through = math.max(math.min(sale.seq - input.events.keep, read or sale.seq), sale.seq - input.events.max)
  if sale.recorded then through = math.min(through, math.max(sale.recorded - 1, sale.seq - MAX_UNRECORDED)) end
  if through <= 0 then return end
  -- With a database, sinks get from there what the stream has lost.
  count_dropped(through, read_to(seqs, sale.recorded))
  redis.call('XTRIM', EVENTS, 'MINID', (through + 1) .. '-0')
end

local function record(event, ...)
  sale.seq, sale.nonce, changed = sale.seq + 1, input.nonce, true
  local id = string.format('%d-%s', sale.seq, sale.nonce)
  redis.call('XADD', EVENTS, id, 'v', digits(FORMAT), 'type', event, 'at', digits(now), ...)
  extras.has_events = sale.recorded and true
  if input.events and sale.seq % 100 == 0 then trim() end
end

-- To be called after the stock, the list of gateways or any other term has been changed.
local function record_terms(event, ...)
  record(event, 'stock', sale.stock, ...)
  sale.terms_seq = sale.seq
end

-- After a join's event. It makes gateways with a database record the event, even if the sale is idle there.
local function note_join(name)
  if name ~= DATABASE_GATEWAY and (sale.recorded or 0) > 0 then sale.journal_joined = sale.terms_seq end
end

local function has_event(mark)
  -- A recovery has accounted for every event of earlier generations.
  if mark.generation ~= sale.generation then return mark.generation < sale.generation end
  if mark.seq >= sale.seq then return mark.seq == sale.seq and mark.nonce == sale.nonce end
  local id = mark.seq .. '-' .. mark.nonce
  if #redis.call('XRANGE', EVENTS, id, id) > 0 then return true end
  local oldest = redis.call('XRANGE', EVENTS, '-', '+', 'COUNT', 1)[1]
  return oldest ~= nil and mark.seq < seq_of(oldest[1])
end
