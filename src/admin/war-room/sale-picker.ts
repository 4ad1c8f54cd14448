import { inTurns } from '../../ledger/catalogue/import/turns.js';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import type { LiveSale } from '../../ledger/client/sale.js';
import type { CatalogueFigures, SaleTrouble } from './page/figures.js';
import type { TroubleSurvey } from './sale-troubles.js';

const MAX_PANELS = 20;
/** A sale that sells out is idle two seconds later, which is too soon for its panel to go. */
const KEEP_PANEL_MS = 60_000;

/** A pause is deliberate, and a lost store is no fault of one sale. */
const needsAttention = ({ view }: LiveSale, { kind }: SaleTrouble): boolean =>
  kind === 'store_down' ? view.failing : kind !== 'paused';

/** Chooses the sales that get a panel, and counts the rest. It reads only this worker's views. */
export class SalePicker {
  /** The sales that had a panel last time, with the `performance.now()` at which each was last seen active. */
  #shown = new Map<string, number>();

  async pick(
    ledger: LiveLedger,
    { bySale, unchecked }: TroubleSurvey,
  ): Promise<{ shown: LiveSale[]; catalogue: CatalogueFigures | null }> {
    const { catalogue, store } = ledger.saleClients;
    const having = (test: typeof needsAttention) =>
      [...bySale].filter(([sale, troubles]) => troubles.some((trouble) => test(sale, trouble))).map(([sale]) => sale);
    const [troubled, paused] = [having(needsAttention), having((_sale, { kind }) => kind === 'paused')];
    const shown = this.#choose(ledger, troubled, paused);
    const figures = store && {
      up: catalogue.reachable,
      known: catalogue.isKnown,
      others: await countStates(ledger.sales.filter((sale) => !shown.has(sale))),
      troubled: troubled.filter((sale) => !shown.has(sale)).length,
      unchecked,
    };
    // A fixed order, so that no button moves when another sale becomes active.
    const inFile = ledger.inFile.filter((sale) => shown.has(sale));
    const byName = [...shown].sort((a, b) => (a.name < b.name ? -1 : 1));
    return { shown: [...new Set([...inFile, ...byName])], catalogue: figures ?? null };
  }

  #choose(ledger: LiveLedger, troubled: readonly LiveSale[], paused: readonly LiveSale[]): Set<LiveSale> {
    const { inFile, active } = ledger;
    const now = performance.now();
    const recent = [...this.#shown].flatMap(([name, at]) => (now - at < KEEP_PANEL_MS && ledger.find(name)) || []);
    const byPriority = new Set([
      ...troubled,
      ...(inFile.length <= MAX_PANELS ? inFile : []),
      ...active.filter(({ name }) => this.#shown.has(name)),
      ...active,
      ...recent,
      ...paused,
      ...inFile.slice(0, MAX_PANELS),
    ]);
    const shown = [...byPriority].slice(0, MAX_PANELS);
    const activeAt = (sale: LiveSale) => (active.includes(sale) ? now : (this.#shown.get(sale.name) ?? -Infinity));
    this.#shown = new Map(shown.map((sale) => [sale.name, activeAt(sale)]));
    return new Set(shown);
  }
}

async function countStates(sales: readonly LiveSale[]): Promise<Record<string, number>> {
  const counts: Record<string, number> = {};
  for await (const batch of inTurns(sales)) {
    for (const { state } of batch) counts[state] = (counts[state] ?? 0) + 1;
  }
  return counts;
}
