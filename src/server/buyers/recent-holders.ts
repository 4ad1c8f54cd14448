import { compileFields, type FieldScope } from '../../fields/compile.js';
import type { Request } from '../../fields/request.js';
import { orUnreadable } from '../../fields/unreadable.js';
import { Fingerprint } from '../../lib/fingerprint.js';
import type { Field, Inbound } from '../../sdk/index.js';
import type { Route } from '../plugins/route.js';
import type { Services } from '../plugins/services.js';

/** A power of two. A new holder replaces whoever had the slot. */
const SLOTS = 2 ** 16;
/** A slot has the session's fingerprint, the minute at which it lapses, and its requests left. */
const [KEY, UNTIL, LEFT, SLOT_CELLS] = [0, 1, 2, 3];
const SEED_BYTES = 8;

const PRIORITY_MINUTES = 30;
/** Enough for the pages of a checkout, and too few for a holder to flood a worker. */
const PRIORITY_REQUESTS = 200;

/** These can be read on any route, with nothing to wait for. */
const isAtHand = (name: string) => /^(?:cookie|header)\./.test(name);

/**
 * The sessions to which this gateway has lately granted a hold, so that an overloaded worker lets them on to their cart
 * and checkout without asking the store. Workers share the table without a lock: a race costs one buyer the priority.
 */
export class RecentHolders {
  readonly #fields: readonly Field[];
  readonly #clock: Services['clock'];
  readonly #fingerprint: Fingerprint;
  readonly #cells: Int32Array;

  constructor(fields: readonly Field[], { memory, clock }: Pick<Services, 'memory' | 'clock'>) {
    const block = memory.block('recent holders', SEED_BYTES + SLOTS * SLOT_CELLS * Int32Array.BYTES_PER_ELEMENT);
    this.#fields = fields;
    this.#clock = clock;
    this.#fingerprint = Fingerprint.seededIn(block);
    this.#cells = new Int32Array(block, SEED_BYTES);
  }

  add(request: Inbound): void {
    const at = this.#slotOf(request);
    if (at === undefined) return;
    this.#cells[at + KEY] = this.#fingerprint.high;
    this.#cells[at + UNTIL] = this.#minute + PRIORITY_MINUTES;
    this.#cells[at + LEFT] = PRIORITY_REQUESTS;
  }

  /** Whether the request is a holder's, who then has one fewer left. */
  takePriority(request: Request): boolean {
    const at = this.#slotOf(request);
    const cells = this.#cells;
    if (at === undefined || cells[at + KEY] !== this.#fingerprint.high) return false;
    return this.#minute < (cells[at + UNTIL] as number) && Atomics.sub(cells, at + LEFT, 1) > 0;
  }

  get #minute(): number {
    return Math.floor(this.#clock.now() / 60_000);
  }

  /** It leaves the session's fingerprint in `#fingerprint`. */
  #slotOf(request: Inbound): number | undefined {
    for (const field of this.#fields) {
      const session = orUnreadable(() => field.read(request));
      if (typeof session === 'string') return (this.#fingerprint.of(0, session).low & (SLOTS - 1)) * SLOT_CELLS;
    }
    return undefined;
  }
}

/** Has the routes that leave units held note who got one. Without such a route, or such a `user`, there is no table. */
export function trackHolders(
  routes: readonly Route[],
  sources: FieldScope['sources'],
  services: Services,
): RecentHolders | undefined {
  const holding = routes.filter(({ chain }) => chain.some(({ stock }) => stock.holds));
  const names = sources.user?.filter(isAtHand) ?? [];
  if (holding.length === 0 || names.length === 0) return undefined;
  const fields = names.map((name) => compileFields(name, { sources, params: [], needs: {} }));
  const holders = new RecentHolders(fields, services);
  const onRequest = (request: Inbound) => {
    if (request.outgoing.get('sluice-claim') !== undefined) holders.add(request);
    return undefined;
  };
  for (const route of holding) route.addLastLayer({ onRequest });
  return holders;
}
