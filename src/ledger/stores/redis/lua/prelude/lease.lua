-- The lease of the one gateway or command that is recovering the sale. It is kept in the sale's record, as
-- { holder, until, automatic, inquiry, generation }, so a loss of the sale also ends it.

-- A lease that nobody has taken over is good for this much longer. No later, since by then another recovery may have
-- finished, and Redis may have gone back to a snapshot from before it.
local LEASE_GRACE_MS = 1000

local function holds_lease(holder)
  local lease = sale.lease
  return lease ~= nil and lease.holder == holder and lease.inquiry == sale.inquiry
    and now <= lease['until'] + LEASE_GRACE_MS
end
