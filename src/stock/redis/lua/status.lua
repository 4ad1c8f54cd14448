-- Says how the sale stands. Like every step, it first expires what is due.
-- Input    none
-- Results  ok

return transition(function()
  return 'ok'
end, { archived = true })
