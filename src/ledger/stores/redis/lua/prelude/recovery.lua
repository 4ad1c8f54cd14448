-- What the last steps of a recovery have in common, from journals and from a database.

local TERMS = { 'stock', 'unlisted', 'pinned', 'restocked_at', 'paused', 'shop_sold_out', 'supplied_seq', 'archived' }

local function is_automatic()
  return sale.lease and sale.lease.automatic and sale.lease.inquiry == sale.inquiry
end

local function restore_terms()
  for name, address in pairs(input.gateways) do redis.call('HSET', GATEWAYS, name, address) end
  for _, term in ipairs(TERMS) do sale[term] = input.terms[term] end
end

local function record_recovery()
  if is_automatic() then record_terms('recovered', 'automatic', 1) else record_terms('recovered') end
end

local function unfreeze()
  sale.frozen, sale.inquiry, sale.watched, sale.lease, sale.blocked, changed = nil, nil, nil, nil, nil, true
  sale.recovery_step, sale.refused_in = nil, nil
end
