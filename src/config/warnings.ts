import type { Config } from './config.js';
import type { Problem } from './problems.js';

/** What is allowed, and may still cost a sale. */
export function findWarnings({ root, redis, sales }: Config): Problem[] {
  const timeless = redis ? sales.filter((sale) => sale.starts_at === undefined) : [];
  const message = 'without starts_at, losing Redis and every journal at once looks like a new sale, with full stock';
  return timeless.map(({ name }) => root.at('sales', name).problem(message));
}
