import type { Request } from '../../../fields/request.js';
import { BuyerReader, mayHaveClaims } from '../../../ledger/client/buyer-reader.js';
import type { LiveLedger } from '../../../ledger/client/ledger.js';
import type { LiveSale } from '../../../ledger/client/sale.js';
import { FairQueue } from '../../../lib/fair-queue.js';
import {
  type Buyers,
  type Pages,
  pageReply,
  Refusal,
  type Reply,
  reply,
  type Sale,
  wantsPage,
} from '../../../sdk/index.js';
import { explanationIn, SHOP_FAILURES, STATUS_PATH } from './follow-up.js';
import { statusPage } from './page.js';
import { type BuyerSummary, pollAfter, summarise, UNKNOWN_SUMMARY } from './summary.js';

/** The most sales that are read for a payment's refusal, which names none. With more, the index is asked first. */
const MAX_SALES_READ = 8;
const INDEX_LOOKUPS = { rate: 20, capacity: 100, share: 2, maxWait: 1000 };

const NO_STORE = { 'Cache-Control': 'no-store' };

/** A browser that gets a 204 stays on the page that it has. */
const STAY = reply({ status: 204, headers: NO_STORE });
const STAY_FOR_NOW = reply({ status: 204, headers: { ...NO_STORE, 'Retry-After': '2' } });

const isoTime = (time: number) => new Date(time).toISOString();

const deadline = (until: number, now: number) => ({
  until: isoTime(until),
  left: Math.max(0, Math.ceil((until - now) / 1000)),
});

/** Serves `/.sluice/buyer`: what the request's own buyer has in a sale. It changes no claim, and joins no line. */
export class BuyerStatusEndpoint {
  readonly #ledger: LiveLedger;
  readonly #buyers: Buyers;
  readonly #pages: Pages;
  readonly #reader = new BuyerReader();
  readonly #indexLookups = new FairQueue(INDEX_LOOKUPS);

  constructor(ledger: LiveLedger, buyers: Buyers, pages: Pages) {
    this.#ledger = ledger;
    this.#buyers = buyers;
    this.#pages = pages;
  }

  /** Undefined for an address that names nothing. */
  onRequest(request: Request): Promise<Reply> | Reply | undefined {
    const name = request.path.slice(STATUS_PATH.length + 1);
    const query = new URLSearchParams(request.target.split('?')[1]);
    const sale = this.#ledger.find(name);
    const reason = query.get('after');
    if (reason !== null) return name && !sale ? STAY : this.#followUp(request, sale, reason);
    return sale ? this.#status(request, sale, query.has('repeat')) : this.#ledger.unready;
  }

  async #status(request: Request, sale: LiveSale, isRepeat: boolean): Promise<Reply> {
    const summary = await this.#summaryOf(request, sale, mayHaveClaims(sale) ? await this.#idsOf(request) : []);
    const { state, units, holdUntil } = summary;
    const now = sale.now();
    const headers = { ...NO_STORE, 'Sluice-Buyer': state };
    if (wantsPage(request)) {
      const page = this.#pages.writerFor(request);
      return pageReply(page, statusPage(page, summary, now, isRepeat), { headers });
    }
    const passUntil = sale.passes ? undefined : (sale as Sale).passUntil?.(request);
    const json = {
      sale: sale.name,
      state,
      units: units ?? null,
      hold: holdUntil === undefined ? null : deadline(holdUntil, now),
      pass: passUntil ? deadline(passUntil, now) : null,
      now: isoTime(now),
      poll_after: pollAfter(summary, now) ?? null,
    };
    return reply({ headers, json });
  }

  /** Leads a refusal's page to the buyer's status, if that explains the refusal. */
  async #followUp(request: Request, named: LiveSale | undefined, reason: string): Promise<Reply> {
    const ids = named && !mayHaveClaims(named) ? [] : await this.#idsOf(request);
    const sales = named ? [named] : ids && (await this.#salesOf(request, ids));
    if (!sales) return STAY_FOR_NOW;
    const summaries = await Promise.all(sales.map((sale) => this.#summaryOf(request, sale, ids)));
    const best = explanationIn(summaries, reason);
    if (!best) return summaries.includes(UNKNOWN_SUMMARY) ? STAY_FOR_NOW : STAY;
    const { name } = sales[summaries.indexOf(best)] as LiveSale;
    const query = SHOP_FAILURES.includes(reason) ? '' : '?repeat';
    return reply({ status: 303, headers: { ...NO_STORE, Location: `${STATUS_PATH}/${name}${query}` } });
  }

  /** The ids under which the ledger may count the request's buyer. Undefined if the account could not be looked up. */
  async #idsOf(request: Request): Promise<string[] | undefined> {
    const buyer = await this.#buyers.identify(request, 'paced');
    if (buyer instanceof Refusal) return buyer.reason === 'no_user' ? [] : undefined;
    return [...new Set([buyer.id, buyer.guest])].filter((id) => id !== undefined);
  }

  /** Latest first. Undefined if they cannot be found now. */
  async #salesOf({ sender }: Request, [user]: readonly string[]): Promise<LiveSale[] | undefined> {
    if (user === undefined) return [];
    const ledger = this.#ledger;
    if (ledger.sales.length <= MAX_SALES_READ) return ledger.sales.toReversed();
    const found = (await this.#indexLookups.turn(sender.network)) && (await ledger.salesOf({ user }));
    if (!found || found instanceof Refusal) return undefined;
    // Every sale of the file is among them, whether or not the buyer has anything in it.
    const begun = found.filter(mayHaveClaims);
    const likely = begun.length > MAX_SALES_READ ? begun.filter(({ view }) => view.answers) : begun;
    return likely.slice(-MAX_SALES_READ).reverse();
  }

  async #summaryOf({ sender }: Request, sale: LiveSale, ids: readonly string[] | undefined): Promise<BuyerSummary> {
    if (!ids || sale.view.outage) return UNKNOWN_SUMMARY;
    const records = await Promise.all(ids.map((id) => this.#reader.read(sale, id, sender.network)));
    return records.every((record) => record !== undefined) ? summarise(sale, records) : UNKNOWN_SUMMARY;
  }
}
