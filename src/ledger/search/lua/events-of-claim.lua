#!lua flags=no-writes
-- Searches one batch of a sale's events for a claim's, without sending the others over the network.
-- Keys     events
-- Input    the claim's id, the first event's number, the size of the batch
-- Results  the id of the last event that was searched, or '' if there was none; and the events that name the claim

local events, found = redis.call('XRANGE', KEYS[1], ARGV[2], '+', 'COUNT', ARGV[3]), {}
for _, event in ipairs(events) do
  local fields = event[2]
  for i = 1, #fields, 2 do
    if fields[i] == 'claim' and fields[i + 1]:find(ARGV[1], 1, true) then found[#found + 1] = event end
  end
end
return { events[1] and events[#events][1] or '', found }
