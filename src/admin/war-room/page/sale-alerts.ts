import type { Figures, SaleTrouble } from './figures.js';
import { atLeast, count, plural } from './format.js';
import type { Alert } from './parts.js';

interface TroubleWording {
  tone: Alert[0];
  one(sale: string, trouble: SaleTrouble): string;
  /** `sales` is such as `12 sales`. */
  many(sales: string): string;
}

const counted = ({ count = 0, has_more }: SaleTrouble, noun: string) => atLeast(plural(count, noun), has_more);

const WORDINGS: Record<SaleTrouble['kind'], TroubleWording> = {
  store_down: {
    tone: 'bad',
    one: (sale) => `The store does not answer for ${sale}, or fails its orders. Orders are refused.`,
    many: (sales) => `The store does not answer for ${sales}, or fails their orders. Orders are refused.`,
  },
  frozen: {
    tone: 'bad',
    one: (sale) => `${sale} is frozen, and refuses orders until it is recovered.`,
    many: (sales) => `${sales} are frozen, and refuse orders until they are recovered.`,
  },
  refund_due: {
    tone: 'bad',
    one: (sale, trouble) => `${sale} has ${counted(trouble, 'refund')} due.`,
    many: (sales) => `${sales} have refunds due.`,
  },
  failed: {
    tone: 'warn',
    one: (sale, trouble) => `${counted(trouble, 'queued order')} of ${sale} never reached the shop.`,
    many: (sales) => `Queued orders of ${sales} never reached the shop.`,
  },
  in_doubt: {
    tone: 'warn',
    one: (sale, trouble) => `${sale} has ${counted(trouble, 'unit')} in doubt.`,
    many: (sales) => `${sales} have units in doubt.`,
  },
  backlog: {
    tone: 'warn',
    one: (sale) => `Orders of ${sale} have been queued for over a minute.`,
    many: (sales) => `Orders of ${sales} have been queued for over a minute.`,
  },
  paused: {
    tone: 'warn',
    one: (sale) => `${sale} is paused.`,
    many: (sales) => `${sales} are paused.`,
  },
  file_stock: {
    tone: 'warn',
    one: (sale, trouble) => `The file's stock of ${count(trouble.count ?? 0)} for ${sale} is not in force.`,
    many: (sales) => `The file's stock is not in force for ${sales}.`,
  },
};

export function* saleAlertsIn({ troubles, catalogue, rooms }: Figures): Iterable<Alert> {
  if (catalogue && !catalogue.known) {
    yield ['bad', 'This gateway has never read the catalogue of sales, so its guarded routes refuse every product.'];
  } else if (catalogue && !catalogue.up) {
    yield ['bad', 'The catalogue of sales cannot be read. This gateway goes by its last copy.'];
  }
  for (const [kind, { tone, one, many }] of Object.entries(WORDINGS)) {
    const { sales = 0, first = [] } = troubles.find((summary) => summary.kind === kind) ?? {};
    if (sales > first.length) yield [tone, many(plural(sales, 'sale'))];
    else for (const trouble of first) yield [tone, one(trouble.sale, trouble)];
  }
  for (const { sale, store_up } of rooms ?? []) {
    if (!store_up) yield ['bad', `The waiting room of ${sale} cannot reach its store.`];
  }
  if (catalogue?.unchecked) yield ['warn', 'Not all sales have been searched for failed orders and due refunds yet.'];
}
