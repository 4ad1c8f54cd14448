#!lua flags=no-writes
-- Searches one batch of a sale's claims for a buyer's, without sending the others over the network.
-- Keys     claims, index
-- Input    the two ends of a range of the index (the higher first), the size of the batch, the buyer's hashes
-- Results  the last member of the index that was searched, or '' at the range's end; and the claims that name the buyer

local members = redis.call('ZREVRANGEBYLEX', KEYS[2], ARGV[1], ARGV[2], 'LIMIT', 0, ARGV[3])
if not members[1] then return { '', {} } end

local ids, found = {}, {}
for i, member in ipairs(members) do ids[i] = member:sub(member:find(':', 1, true) + 1) end
for _, claim in ipairs(redis.call('HMGET', KEYS[1], unpack(ids))) do
  for i = 4, #ARGV do
    if claim and claim:find(ARGV[i], 1, true) then found[#found + 1] = claim end
  end
end
return { #members == tonumber(ARGV[3]) and members[#members] or '', found }
