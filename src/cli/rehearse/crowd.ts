import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import pLimit from 'p-limit';
import { type CrowdContext, type PlacedOrder, RehearsedBuyer } from './buyer.js';
import { MAX_SOLVERS } from './challenge.js';
import { CrowdClient, type StageFigures } from './client.js';
import { arrivals, BEHAVIOURS, type Kind } from './mix.js';
import type { Plan } from './plan.js';

/** Caps the buyers in mid-visit, to bound memory. The rest start as these finish. */
const MAX_ACTIVE_BUYERS = 50_000;

export interface CrowdOptions {
  url: string;
  plan: Plan;
  /** How many buyers there are of each kind. */
  kinds: ReadonlyMap<Kind, number>;
  concurrency: number;
  /** Milliseconds, as is `timeout`. */
  patience: number;
  timeout: number;
  /** One for each buyer, in place of made-up ones. */
  ids?: readonly string[] | undefined;
  signal?: AbortSignal;
  onProgress?(finished: number, requests: number): void;
}

export interface CrowdTotals {
  buyers: number;
  /** Buyers who came to the end of their visit. */
  finished: number;
  seconds: number;
  kinds: { kind: Kind; buyers: number; orders: number }[];
  stages: StageFigures[];
  orders: PlacedOrder[];
}

/** Sends every buyer on their visit. At the timeout or the signal, it waits only for the requests in flight. */
export async function sendCrowd(options: CrowdOptions, sale: string): Promise<CrowdTotals> {
  const { plan, kinds, patience, ids, signal, onProgress } = options;
  const buyers = [...kinds.values()].reduce((sum, count) => sum + count, 0);
  const client = new CrowdClient(options.url, options.concurrency);
  const context: CrowdContext = {
    client,
    plan,
    sale,
    patience,
    orders: [],
    solvers: pLimit(MAX_SOLVERS),
    stopped: signal?.aborted ?? false,
  };
  const won = new Map<Kind, number>();
  // A second rehearsal must not meet the first one's `per_user` and rate limits.
  const run = randomBytes(4).toString('hex');
  const over = new AbortController();
  const start = performance.now();
  let finished = 0;

  async function visit(kind: Kind, number: number): Promise<void> {
    const buyer = new RehearsedBuyer(context, number, ids?.[number - 1] ?? `rehearsal-${run}-${number}`);
    await buyer.visit(BEHAVIOURS[kind]);
    won.set(kind, (won.get(kind) ?? 0) + buyer.wins);
    if (!context.stopped && ++finished === buyers) over.abort();
  }

  async function admit(fail: (error: unknown) => void): Promise<void> {
    const limitActive = pLimit(MAX_ACTIVE_BUYERS);
    let number = 0;
    for (const kind of arrivals(kinds)) {
      if (context.stopped) return;
      await new Promise<void>((arrived) => {
        limitActive(() => {
          arrived();
          return visit(kind, ++number);
        }).catch(fail);
      });
      await client.turn();
    }
  }

  const stop = () => over.abort();
  const limit = setTimeout(stop, context.stopped ? 0 : options.timeout);
  const ticker = setInterval(() => onProgress?.(finished, client.sent), 100);
  signal?.addEventListener('abort', stop);
  try {
    await new Promise((resolve, reject) => {
      once(over.signal, 'abort').then(resolve);
      admit(reject).catch(reject);
    });
  } finally {
    context.stopped = true;
    await client.close();
    signal?.removeEventListener('abort', stop);
    clearTimeout(limit);
    clearInterval(ticker);
  }
  return {
    buyers,
    finished,
    seconds: Math.round(performance.now() - start) / 1000,
    kinds: [...kinds].map(([kind, buyers]) => ({ kind, buyers, orders: won.get(kind) ?? 0 })),
    stages: client.figures(),
    orders: context.orders,
  };
}

export const isAccepted = ({ state }: PlacedOrder): boolean => state === 'accepted' || state === 'paid';
