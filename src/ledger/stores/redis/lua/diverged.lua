-- The database does not take this sale's events, so the sale freezes, unless it has been recovered since.
-- Input    generation (the sale's, as the caller saw it before asking the database)
-- Results  ok

if sale.generation == input.generation and not sale.frozen then
  freeze('lost')
  sale.refused_in = sale.generation
end
return reply('ok')
