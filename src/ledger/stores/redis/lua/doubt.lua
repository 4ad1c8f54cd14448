-- The shop may have sold the claim, and did not say. Its units stay taken until someone settles it.
-- Input    id, attempt
-- Results  ok

return transition(batched(function()
  local claim = get_claim(input.id)
  if claim and claim.state == 'held' and claim.attempt == input.attempt then
    change('in_doubt', claim, { state = 'in_doubt' })
  end
  return 'ok'
end))
