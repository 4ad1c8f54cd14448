-- wrk's script: many distinct buyers with a browser's headers, one request at a time on each connection.
-- The path /form is asked for as a page, and any other as JSON.
-- Arguments: method, path, buyers, "keep-alive" or "close", more header lines, and to check every answer, its status and
-- a part of its body.

local requests, at = {}, 0
local status, marker
wrong = 0

function init(args)
  local method, path, buyers = args[1], args[2], tonumber(args[3])
  local body = method == 'POST' and '{"sku":"42","quantity":1,"colour":"black"}' or ''
  local template = table.concat({
    method .. ' ' .. path .. ' HTTP/1.1',
    'Host: shop.example',
    'Connection: ' .. args[4],
    'User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36',
    -- LuaJIT hashes only a few bytes of a string, among them the middle ones: those must differ, or this takes minutes.
    'Cookie: theme=dark; sid=%s; tracking=%s',
    path == '/form' and 'Accept: text/html,application/xhtml+xml,*/*;q=0.8' or 'Accept: application/json, text/plain, */*',
    'Accept-Language: en-GB,en;q=0.9',
    'Accept-Encoding: gzip, deflate, br',
    'Referer: https://shop.example/products/42',
    args[5] .. 'Sec-Fetch-Mode: cors',
    'X-Forwarded-For: 100.%d.%d.%d',
    body == '' and '\r\n' or 'Content-Type: application/json\r\nContent-Length: ' .. #body .. '\r\n\r\n' .. body,
  }, '\r\n')
  for buyer = 1, buyers do
    local high, middle, low = math.floor(buyer / 65536), math.floor(buyer / 256) % 256, buyer % 256
    local id = string.format('%05x', buyer)
    requests[buyer] = string.format(template, id:rep(6), id:rep(20), 64 + high, middle, low)
  end

  -- wrk skips parsing answers into tables when there is no such function.
  status, marker = tonumber(args[6]), args[7]
  if not status then response = nil end
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function response(got, _, body)
  if got ~= status or not body:find(marker, 1, true) then wrong = wrong + 1 end
end

local threads = {}

function setup(thread)
  threads[#threads + 1] = thread
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '\n{"requests":%d,"micros":%d,"bytes":%d,"refused":%d,"broken":%d,"wrong":%d,"p99":%d}\n',
    summary.requests, summary.duration, summary.bytes, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout, threads[1]:get('wrong'), latency:percentile(99)))
end
