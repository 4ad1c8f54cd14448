-- Each command costs a script more than the work that it asks for. So a script reads a claim or a buyer only once, and
-- keeps its changes to these four keys until `flush`, which writes them in a few commands. Whatever reads one of the
-- keys in another way, or removes it, must flush first.

-- `unpack` takes only a few thousand values.
local MAX_ARGUMENTS = 2000

-- By key and then by id, the records that have been read or changed. False stands for one that does not exist.
local records = { [CLAIMS] = {}, [BUYERS] = {} }
-- By key and then by id or member, the record or the score that is to be written. False removes it.
local unwritten
-- The JSON of the claims, by their tables. A claim is never changed in place once it has been read or put.
local claim_texts = {}

local function json_of_claim(claim)
  claim_texts[claim] = claim_texts[claim] or cjson.encode(claim)
  return claim_texts[claim]
end

local function remember(key, id, text)
  local found = text and cjson.decode(text)
  if found and key == CLAIMS then claim_texts[found] = text end
  records[key][id] = found
  return found
end

local function read_record(key, id)
  local found = records[key][id]
  if found == nil then found = remember(key, id, redis.call('HGET', key, id)) end
  return found or nil
end

-- Reads in one command the records that are about to be asked for.
local function prefetch(key, ids)
  if not ids[1] then return end
  local known = records[key]
  for i, text in ipairs(redis.call('HMGET', key, unpack(ids))) do
    if known[ids[i]] == nil then remember(key, ids[i], text) end
  end
end

local function write(key, name, value)
  unwritten = unwritten or { [CLAIMS] = {}, [BUYERS] = {}, [DUE] = {}, [INDEX] = {} }
  unwritten[key][name] = value
  if records[key] then records[key][name] = value end
end

local function call_with_all(command, key, arguments)
  for from = 1, #arguments, MAX_ARGUMENTS do
    redis.call(command, key, unpack(arguments, from, math.min(#arguments, from + MAX_ARGUMENTS - 1)))
  end
end

-- A hash has `encode` for its records, and a sorted set has none.
local function flush_key(key, encode)
  local added, removed, size = {}, {}, 0
  for name, value in pairs(unwritten[key]) do
    if not value then
      removed[#removed + 1] = name
    elseif encode then
      added[size + 1], added[size + 2], size = name, encode(value), size + 2
    else
      added[size + 1], added[size + 2], size = value, name, size + 2
    end
  end
  call_with_all(encode and 'HSET' or 'ZADD', key, added)
  call_with_all(encode and 'HDEL' or 'ZREM', key, removed)
end

local function flush()
  if not unwritten then return end
  flush_key(CLAIMS, json_of_claim)
  flush_key(BUYERS, cjson.encode)
  flush_key(DUE)
  flush_key(INDEX)
  unwritten = nil
end
