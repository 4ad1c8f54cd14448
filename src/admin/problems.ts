import type { ResultCode } from '../ledger/model/commands.js';
import { AdminProblem } from '../sdk/index.js';

export const UNAVAILABLE = new AdminProblem(
  503,
  'store_unavailable',
  'The store did not answer. It is safe to repeat the request.',
);

export const NOT_SETTLED: Partial<Record<ResultCode, [status: number, detail: string]>> = {
  sale_frozen: [503, 'The sale is frozen. Repeat the request when it has been recovered.'],
  ended: [410, 'The sale has been archived.'],
  already_sold: [409, 'The claim is sold. To put its units back on sale, release it with {"refund": true}.'],
  refund_due: [409, 'The claim had lost its units, and they cannot be taken again. Refund the buyer.'],
  changed: [409, 'The claim has changed meanwhile, so it was left alone. Look at it again.'],
  refunded: [409, 'The claim has been refunded.'],
};
