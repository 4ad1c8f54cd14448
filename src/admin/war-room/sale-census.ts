import { inTurns } from '../../ledger/catalogue/import/turns.js';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import type { LiveSale } from '../../ledger/client/sale.js';
import type { SaleStatus } from '../../ledger/model/records.js';
import { Coalescer } from '../../lib/coalescer.js';
import type { SaleTrouble } from './page/figures.js';
import { shownStateOf } from './sale-figures.js';
import type { SaleTroubles, TroubleSurvey } from './sale-troubles.js';

/** A census is used for longer the more sales it has, so that its cost each second stays about the same. */
const REUSE = { ms_per_sale: 0.5, max_ms: 10_000 };

export interface CountedSale {
  readonly sale: LiveSale;
  readonly state: string;
  readonly status: SaleStatus | undefined;
  readonly troubles: readonly SaleTrouble[];
}

/** Every sale as it was at one moment. A removed sale is among them while it has a trouble. */
export interface Census extends Omit<TroubleSurvey, 'bySale'> {
  readonly sales: ReadonlyMap<LiveSale, CountedSale>;
  /** Those that have a trouble other than a pause or a lost store, and those that are paused. */
  readonly troubled: ReadonlySet<LiveSale>;
  readonly paused: readonly LiveSale[];
  /** How many sales each has. */
  readonly states: ReadonlyMap<string, number>;
  readonly campaigns: ReadonlyMap<string, number>;
}

/** A pause is deliberate, and a lost store is no fault of one sale. */
const needsAttention = ({ view }: LiveSale, { kind }: SaleTrouble): boolean =>
  kind === 'store_down' ? view.failing : kind !== 'paused';

const countIn = (counts: Map<string, number>, key: string) => counts.set(key, (counts.get(key) ?? 0) + 1);

/** The only part of the war room that goes through all sales. All open pages share it, and it makes no sale active. */
export class SaleCensus {
  readonly #gateway: { readonly ledger: LiveLedger };
  readonly #troubles: SaleTroubles;
  readonly #counts = new Coalescer(() => this.#count());
  #last: { census: Census; basis: unknown[]; usableUntil: number } | undefined;

  constructor(gateway: { readonly ledger: LiveLedger }, troubles: SaleTroubles) {
    this.#gateway = gateway;
    this.#troubles = troubles;
  }

  /** It never rejects. With `fresh`, it shows all that happened before the call. */
  async read(fresh = false): Promise<Census> {
    const last = this.#last;
    if (fresh || !last || this.#basis().some((part, index) => part !== last.basis[index])) return this.#counts.run();
    return performance.now() < last.usableUntil ? last.census : this.#counts.join();
  }

  /** A change in any of these outdates a census at once. */
  #basis(): unknown[] {
    const { ledger } = this.#gateway;
    return [ledger, ledger.saleClients.version, ledger.saleClients.catalogue.reachable];
  }

  async #count(): Promise<Census> {
    const basis = this.#basis();
    const { bySale, summaries, unchecked } = await this.#troubles.survey();
    const sales = new Map<LiveSale, CountedSale>();
    const [states, campaigns] = [new Map<string, number>(), new Map<string, number>()];
    const troubled = new Set<LiveSale>();
    const paused: LiveSale[] = [];
    for await (const batch of inTurns([...this.#gateway.ledger.sales, ...bySale.keys()])) {
      for (const sale of batch) {
        if (sales.has(sale)) continue;
        const [state, troubles] = [shownStateOf(sale), bySale.get(sale) ?? []];
        sales.set(sale, { sale, state, status: sale.view.figures, troubles });
        countIn(states, state);
        if (sale.config.campaign !== undefined) countIn(campaigns, sale.config.campaign);
        if (troubles.some((trouble) => needsAttention(sale, trouble))) troubled.add(sale);
        if (troubles.some(({ kind }) => kind === 'paused')) paused.push(sale);
      }
    }
    const census = { sales, troubled, paused, states, campaigns, summaries, unchecked };
    // Each survey reads only some of the unchecked sales, so the next must not wait.
    const reuse = unchecked > 0 ? 0 : Math.min(REUSE.max_ms, sales.size * REUSE.ms_per_sale);
    this.#last = { census, basis, usableUntil: performance.now() + reuse };
    return census;
  }
}
