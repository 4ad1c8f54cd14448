-- Applies a report to a claim, or to every claim of an order. With `keep`, it is also stored for claims that the order
-- may yet get.
-- Input    id or order, how, at, heard, per_user, keep, if_version (as `versionOf` writes it)
-- Results  ok, with `news` if it was kept; not_found, already_sold, refund_due, refunded, hold_expired (a doubt that
--          found no units), changed (a claim is not at `if_version`)

-- An order's claims learn its id one at a time.
local function may_get_more(claims)
  if not claims[1] then return true end
  for _, claim in ipairs(get_buyer(claims[1].buyer).claims) do
    if not claim.order and claim.attempt then return true end
  end
end

return transition(batched(function()
  local claims, code = named_claims(), nil
  for _, claim in ipairs(input.if_version and claims or {}) do
    if claim.rev .. '-' .. claim.state ~= input.if_version then return with_latest_claims(claims, 'changed') end
  end
  for _, claim in ipairs(claims) do
    local result = settlers[input.how](claim, input)
    if result ~= 'ok' then code = code or result end
  end
  if input.keep and input.order and may_get_more(claims) then
    local report = { how = input.how, at = input.at, heard = math.min(input.heard or now, now) }
    extras.news = extras.news or {}
    table.insert(extras.news, keep_report(input.order, report, claims[1] and true))
  elseif not claims[1] then
    return 'not_found'
  end
  return with_latest_claims(claims, code)
end))
