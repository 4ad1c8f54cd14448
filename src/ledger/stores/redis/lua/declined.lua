-- A broker's consumer reports that it has not taken an order. That frees its units, unless the order has been answered
-- or may have been paid for.
-- Input    id, answer
-- Results  ok, not_found

return transition(function()
  local claim = get_claim(input.id)
  if not claim or not claim.report then return 'not_found' end
  if not is_unanswered(claim) or claim.callbacks then return with_claims({ claim }) end
  keep_answer()
  change('released', claim, { state = 'released', attempt = NONE, deadline = NONE, failure = NONE })
  return 'ok'
end)
