-- The shop has taken an order, or a payment. The claim is sold, or with `hold`, waits that long for its payment. Reports
-- that came before the order's id was known are then applied.
-- Input    id, attempt, per_user, hold, order (the shop's id for it), checked_out, answer, heard,
--          is_payment (the request paid for `order`, and did not place it),
--          is_report (from a broker's consumer, in place of `attempt`; only the first counts)
-- Results  ok, not_found, refund_due

local function take_answer(claim, facts, names_order)
  -- An order is placed before it can be cancelled, whichever of the two is heard of first. A payment may follow both.
  local is_payment = input.attempt and claim.attempt == input.attempt and claim.state ~= 'queued'
    and (input.is_payment or not names_order)
  local heard = math.min(input.heard or now, now)
  local stays_cancelled = claim.state == 'released' and claim.cancelled and (not is_payment or heard < (claim.heard_at or 0))
  if not input.hold and not stays_cancelled and not PAID[claim.state] and claim.state ~= 'refunded' then
    if is_payment then facts.heard_at, facts.untimed_at = heard, heard end
    return sell(claim, facts)
  end

  local waiting = (claim.state == 'held' or claim.state == 'in_doubt') and claim.attempt == input.attempt
  local ends_wait = input.is_report and is_unanswered(claim)
  if claim.state == 'queued' or ends_wait or (waiting and (input.attempt or names_order)) then
    facts.state, facts.expires_at, facts.attempt, facts.deadline = 'held', now + input.hold, NONE, NONE
  elseif not names_order and not input.is_report then
    return
  elseif stays_cancelled then
    facts.attempt = NONE
  end
  change('ordered', claim, facts)
end

return transition(batched(function()
  local claim = get_claim(input.id)
  if not claim or claim.quantity == 0 then return 'not_found' end
  if input.is_report and claim.reported then return with_claims({ claim }) end
  keep_answer()
  local facts = { order = claim.order or input.order, unnamed = input.order and NONE, checked_out = input.checked_out }
  if input.is_report then facts.reported, facts.failure = true, NONE end
  local names_order = facts.order ~= claim.order
  take_answer(claim, facts, names_order)
  local news = names_order and get_news(order_key(facts.order))
  if news then apply_news(news, claim.id) end
  with_latest_claims({ claim })
  return shown[1].state == 'refund_due' and 'refund_due' or 'ok'
end))
