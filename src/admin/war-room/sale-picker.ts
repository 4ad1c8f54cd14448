import type { LiveLedger } from '../../ledger/client/ledger.js';
import type { LiveSale } from '../../ledger/client/sale.js';
import type { CatalogueFigures } from './page/figures.js';
import type { Census } from './sale-census.js';

const MAX_PANELS = 3;
/** A sale that sells out is idle two seconds later, which is too soon for its panel to go. */
const KEEP_PANEL_MS = 60_000;

/** Chooses the sales that get a panel in the overview, and counts the rest. */
export class SalePicker {
  /** The sales that had a panel last time, with the `performance.now()` at which each was last seen active. */
  #shown = new Map<string, number>();

  pick(ledger: LiveLedger, census: Census): { shown: LiveSale[]; catalogue: CatalogueFigures | null } {
    const { catalogue, store } = ledger.saleClients;
    // A fixed order, so that no button moves when another sale becomes active.
    const shown = this.#choose(ledger, census).sort((a, b) => (a.name < b.name ? -1 : 1));
    const others = [...census.states].map(([state, all]): [string, number] => {
      return [state, all - shown.filter((sale) => census.sales.get(sale)?.state === state).length];
    });
    const figures = store && {
      up: catalogue.reachable,
      known: catalogue.isKnown,
      others: Object.fromEntries(others.filter(([, count]) => count > 0)),
      troubled: census.troubled.size - shown.filter((sale) => census.troubled.has(sale)).length,
      unchecked: census.unchecked,
    };
    return { shown, catalogue: figures ?? null };
  }

  #choose(ledger: LiveLedger, { troubled, paused }: Census): LiveSale[] {
    const { inFile, active } = ledger;
    const now = performance.now();
    const recent = [...this.#shown].flatMap(([name, at]) => (now - at < KEEP_PANEL_MS && ledger.find(name)) || []);
    const stillActive = active.filter(({ name }) => this.#shown.has(name));
    const shortFile = inFile.length <= MAX_PANELS ? inFile : [];
    const shown = new Set<LiveSale>();
    for (const sales of [troubled, shortFile, stillActive, active, recent, paused, inFile]) {
      for (const sale of sales) {
        if (shown.size === MAX_PANELS) break;
        shown.add(sale);
      }
    }
    const activeAt = (sale: LiveSale) => (active.includes(sale) ? now : (this.#shown.get(sale.name) ?? -Infinity));
    this.#shown = new Map([...shown].map((sale) => [sale.name, activeAt(sale)]));
    return [...shown];
  }
}
