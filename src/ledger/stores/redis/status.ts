import type { SaleStatus } from '../../model/records.js';

/**
 * Lua writes members in no fixed order, and V8 gives each order a hidden class of its own. Every refusal reads the
 * status, and that code would be compiled again for each new class, and end up slow. So the members that a sale has, or
 * gains and loses while it sells, are put in one order.
 */
export function withFixedShape(status: SaleStatus): SaleStatus {
  const { generation, seq, nonce, terms_seq, stock, unlisted, held, in_doubt, sold, queued, enqueued, dequeued } =
    status;
  const { now, pinned, next_due, next_retry, oldest_queued, read_to, sent, recorded } = status;
  // biome-ignore format: a line for each member would say no more
  const usual = {
    generation, seq, nonce, terms_seq, stock, unlisted, held, in_doubt, sold, queued, enqueued, dequeued,
    now, pinned, next_due, next_retry, oldest_queued, read_to, sent, recorded,
  };
  return Object.assign(usual, status);
}
