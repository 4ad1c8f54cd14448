-- Hands queued orders to a gateway that is about to send them: those due for another try, then the oldest new ones.
-- With `id`, it takes that claim alone, which has no entry because its order waits in another sale's queue.
-- Input    attempt, within, count, id, consumer
-- Results  ok, with `requests` by claim id

local function next_entries()
  local entries = {}
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', TURNS, '-inf', now, 'LIMIT', 0, input.count)) do
    local place = stored_claim(id).place
    redis.call('XCLAIM', QUEUE, 'gateways', input.consumer, 0, place, 'JUSTID')
    entries[#entries + 1] = redis.call('XRANGE', QUEUE, place, place)[1]
  end
  local wanted = input.count - #entries
  if wanted == 0 or sale.dequeued == sale.enqueued then return entries end

  local read = redis.call('XREADGROUP', 'GROUP', 'gateways', input.consumer, 'COUNT', wanted, 'STREAMS', QUEUE, '>')
  local fresh = read and read[1][2] or {}
  sale.dequeued, changed = #fresh < wanted and sale.enqueued or seq_of(fresh[#fresh][1]), true
  for _, entry in ipairs(fresh) do entries[#entries + 1] = entry end
  return entries
end

local function begin(claim)
  if not claim or claim.state ~= 'queued' or claim.attempt then return end
  -- If this gateway dies, an order that cannot be sent again may still be with a broker, and may yet be reported.
  local report_within = claim.report and not claim.idempotent and claim.report.within or 0
  change('delivering', claim, {
    attempt = input.attempt, deadline = now + input.within + report_within, tries = claim.tries + 1, retry_at = NONE,
  })
end

return transition(function()
  if input.id then
    local claim = get_claim(input.id)
    if claim and not claim.place then begin(claim) end
  elseif sale.queued > 0 then
    extras.requests = {}
    for _, entry in ipairs(next_entries()) do
      local id, request = entry[2][2], entry[2][4]
      extras.requests[id] = request
      begin(get_claim(id))
    end
  end
  return 'ok'
end)
