import type { ResultCode } from '../../model/commands.js';
import type { AnnounceCommand } from '../../model/events.js';
import type { Transaction } from './transaction.js';

export const announcingSteps = {
  announce(step: Transaction, { type, items }: AnnounceCommand): ResultCode {
    for (const { key, data } of items) step.record(type, { stock: step.sale.stock, key, data });
    return 'ok';
  },
};
