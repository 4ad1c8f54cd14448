-- A broker has a queued order, or may have it. The order is never sent again, and waits for its consumer's report.
-- Input    id, attempt
-- Results  ok

return transition(function()
  local claim = get_claim(input.id)
  if claim and claim.state == 'queued' and claim.report and claim.attempt == input.attempt then
    change('published', claim, {
      attempt = PUBLISHED, deadline = now + claim.report.within, reached = true, idempotent = NONE,
    })
  end
  return 'ok'
end)
