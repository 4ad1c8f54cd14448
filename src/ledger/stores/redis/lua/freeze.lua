-- Begins a recovery: freezes the sale, and with `inquiry`, asks every gateway for its journal.
-- Input    inquiry, lease (the caller's; without it any longer, it freezes nothing)
-- Results  ok, overtaken

if input.lease and not holds_lease(input.lease) then return reply('overtaken') end
freeze(sale.frozen or 'recovering')
sale.inquiry, sale.recovery_step = input.inquiry, nil
if input.lease then sale.lease.inquiry = input.inquiry end
return reply('ok')
