-- A gateway gives back its own claim: the shop refused the order, or never got it.
-- If the claim is not here, it may still be on its way, so its id is used up with a tombstone: an empty claim.
-- Input    id
-- Results  ok

local function forget_oldest_tombstone()
  if redis.call('ZCARD', TOMBSTONES) <= MAX_TOMBSTONES then return end
  forget_released(redis.call('ZPOPMIN', TOMBSTONES)[1])
end

return transition(batched(function()
  local claim = get_claim(input.id)
  if not claim then
    local empty = { id = input.id, buyer = '', quantity = 0, claimed_at = now, expires_at = now, rev = 0 }
    change('released', empty, { state = 'released' })
    redis.call('ZADD', TOMBSTONES, now, input.id)
    forget_oldest_tombstone()
  elseif OPEN[claim.state] and (claim.tries or 0) == 0 and (claim.attempt or input.id) == input.id then
    change('released', claim, { state = 'released', lapsed = NONE, attempt = NONE, deadline = NONE })
  end
  return 'ok'
end))
