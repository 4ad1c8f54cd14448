-- Reads the events that the database lacks, with all else that they stand for. It changes nothing.
-- Input    after (the database's last event), count, bytes (of queued requests; the batch ends soon after that many)
-- Results  ok, with `events` (as they are stored, so that no claim is decoded here), `requests` by claim id,
--          `adjustments` and `news`; not_found (this stream does not go on from that event)

local MAX_NEWS_SENT = 5000
local after = input.after

local function continues()
  if after.generation ~= sale.generation or after.seq > sale.seq then return false end
  if after.seq == sale.seq then return after.nonce == sale.nonce end
  local id = after.seq .. '-' .. after.nonce
  return after.seq == 0 or redis.call('XRANGE', EVENTS, id, id)[1] ~= nil
end

local function records_of(hash, names)
  local records = {}
  for _, name in ipairs(names) do records[#records + 1] = decode(redis.call('HGET', hash, name)) end
  return records[1] and records
end

if not continues() then return reply('not_found') end
if after.seq == sale.seq then return reply('ok') end

local last = math.min(sale.seq, after.seq + input.count)
local read = redis.call('XRANGE', EVENTS, after.seq + 1, last)
if #read ~= last - after.seq then return reply('not_found') end

local taken, requests, bytes, first_noted_at = 0, {}, 0, nil
for _, entry in ipairs(read) do
  -- events.lua writes the fields in this order.
  local _, _, _, event, _, at, claim_or_stock, value, _, key, _, data = unpack(entry[2])
  local place = event == 'queued' and decode(value).place
  local queued = place and redis.call('XRANGE', QUEUE, place, place)[1]
  if queued then requests[queued[2][2]], bytes = queued[2][4], bytes + #queued[2][4] end
  if event == 'noted' then first_noted_at = math.min(first_noted_at or math.huge, tonumber(at)) end
  local announced = data and ',"key":' .. cjson.encode(key) .. ',"data":' .. cjson.encode(data) or ''
  taken = taken + 1
  local is_last = taken == #read or bytes > input.bytes
  add_json(taken == 1 and '"events":[{"id":"' or '{"id":"', entry[1], '"' .. announced)
  add_json(',"type":"' .. event .. '","at":' .. at .. ',"' .. claim_or_stock .. '":', value, is_last and '}],' or '},')
  if is_last then break end
end

extras.requests = next(requests) and requests
extras.adjustments = records_of(ADJUSTMENTS, redis.call('ZRANGEBYSCORE', ADJUSTED, after.seq + 1, after.seq + taken))
if first_noted_at then
  local orders = redis.call('ZRANGEBYSCORE', NEWS_DUE, first_noted_at + NEWS_TTL_MS, '+inf', 'LIMIT', 0, MAX_NEWS_SENT)
  extras.news = records_of(NEWS, orders)
end
return reply('ok')
