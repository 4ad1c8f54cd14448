import { OperatorError } from '../../lib/errors.js';
import type { Command } from '../model/commands.js';
import {
  type Adjustment,
  compareMarks,
  DATABASE_GATEWAY,
  type EventMark,
  markOf,
  type OrderNews,
  type SaleTerms,
} from '../model/records.js';
import { claimsIn, type JournalEntry, journalFiles, readJournal } from '../record/journal.js';
import { type Intent, readIntents, readOwed } from '../record/pending.js';
import { readSpool } from '../record/spool.js';
import { ClaimVersions } from './claim-versions.js';
import type { TermsVersion } from './continuity.js';

const CLAIMS_PER_PART = 1000;
const REQUESTS_PER_PART = 50;

export type EvidencePart = Pick<
  JournalEntry,
  'mark' | 'terms' | 'gateways' | 'listed' | 'left' | 'claims' | 'requests' | 'news' | 'adjustments'
> & {
  /** The store's time at the step. */
  at?: number;
  owed?: Command[];
  intents?: Intent[];
};

const inBatches = <T>(items: T[], size: number): T[][] =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));

const keyOf = ({ generation, terms_seq }: TermsVersion) => `${generation} ${terms_seq}`;

/** All that journals and a damaged store say about a sale, merged. The order of the sources does not matter. */
export class Evidence {
  readonly claims = new ClaimVersions();
  /** By order. A later record has all the reports of an earlier one. */
  readonly news = new Map<string, OrderNews>();
  /** By key. */
  readonly adjustments = new Map<string, Adjustment>();
  /** Encrypted, by claim. */
  readonly requests: Record<string, string> = {};
  /** Settlements that gateways have accepted, and that the store has not had. */
  readonly owed: Command[] = [];
  /** Payment callbacks that the shop has yet to answer, by attempt. Some may be of other sales. */
  readonly intents = new Map<string, Intent>();
  /** The gateways that took part, and where they listened, without those that have handed their journals on. */
  readonly gateways: Record<string, string> = {};
  /** The latest event by which each of those left the roster. One that joined again later is in `gateways` too. */
  readonly left = new Map<string, EventMark>();
  /** The gateways whose journals have been merged. */
  readonly heard = new Set<string>();
  /** How many running gateways have answered, with a journal or without one. */
  answers = 0;
  latest: EventMark = { generation: 0, seq: 0, nonce: '0' };
  /** The store's time at the last step that a journal knows of. */
  latestAt = 0;
  /** The last terms before the loss, as told by a gateway that watched up to it, or by a store that lost nothing. */
  watched: TermsVersion | undefined;
  /** Every gateway that a roster has had, with the latest event at which one did. */
  readonly #listed = new Map<string, { address: string; mark: EventMark }>();
  #terms: { terms: SaleTerms; mark: EventMark } | undefined;
  /** Each version of the terms that was merged, with its list of gateways. */
  readonly #allTerms = new Map<string, { terms: SaleTerms; mark: EventMark }>();
  /** The latest event in an embedded ledger's journal. */
  #latestEmbedded: EventMark | undefined;

  get terms(): SaleTerms | undefined {
    if (!this.#terms || this.#terms.terms.restocked_at) return this.#terms?.terms;
    // An older gateway's journal leaves this out. Without it, the catalogue's last edit of `stock` would apply again.
    const marks = [...this.#allTerms.values()].map(({ terms }) => terms.restocked_at ?? 0);
    return { ...this.#terms.terms, restocked_at: marks.reduce((a, b) => Math.max(a, b), 0) || undefined };
  }

  /** The gateways that have handed their journals on, and have not come back. */
  get departed(): string[] {
    return [...this.left.keys()].filter((name) => !Object.hasOwn(this.gateways, name));
  }

  get missing(): string[] {
    return Object.keys(this.gateways).filter((name) => !this.heard.has(name));
  }

  /** Whether `gateways` is known to be all that took part. If not, one may have sold without any of these knowing. */
  get knowsAllGateways(): boolean {
    // A database has the whole sale, unless gateways with journals took part.
    const names = [...this.heard, ...Object.keys(this.gateways)];
    if (this.heard.size > 0 && names.every((name) => name === DATABASE_GATEWAY)) return true;
    // An embedded ledger has one gateway.
    if (this.heard.size === 1 && this.#latestEmbedded === this.latest) return true;
    return this.watched?.generation === this.latest.generation && this.#allTerms.has(keyOf(this.watched));
  }

  /** Whether these journals cover the whole sale. */
  get isComplete(): boolean {
    return this.knowsAllGateways && this.missing.length === 0;
  }

  add({
    mark,
    at = 0,
    terms,
    gateways,
    listed,
    left,
    claims = [],
    requests,
    news = [],
    adjustments = [],
    owed = [],
    intents = [],
  }: EvidencePart): void {
    for (const intent of intents) if (intent.how === 'confirm') this.intents.set(intent.attempt, intent);
    for (const command of owed) this.owed.push(command);
    for (const one of news) {
      if (one.expires_at >= (this.news.get(one.order)?.expires_at ?? 0)) this.news.set(one.order, one);
    }
    for (const one of adjustments) {
      if (one.seq > (this.adjustments.get(one.key)?.seq ?? 0)) this.adjustments.set(one.key, one);
    }
    this.latestAt = Math.max(this.latestAt, at);
    Object.assign(this.requests, requests);
    if (compareMarks(mark, this.latest) > 0) this.latest = mark;
    if (terms) this.#addTerms(terms, { ...mark, seq: terms.terms_seq });
    if (gateways || left) this.#addRoster({ mark, gateways, listed, left });
    for (const claim of claims) this.claims.add(claim);
  }

  #addRoster({ mark, gateways = {}, listed = {}, left = {} }: EvidencePart): void {
    const isLater = (a: EventMark, b: EventMark | undefined) => !b || compareMarks(a, b) > 0;
    for (const [name, address] of Object.entries(gateways)) {
      const at = markOf(listed[name] ?? mark);
      if (isLater(at, this.#listed.get(name)?.mark)) this.#listed.set(name, { address, mark: at });
    }
    for (const [name, at] of Object.entries(left)) if (isLater(at, this.left.get(name))) this.left.set(name, at);
    for (const name of [...Object.keys(gateways), ...Object.keys(left)]) {
      const [latest, leftAt] = [this.#listed.get(name), this.left.get(name)];
      if (latest && !(leftAt && isLater(leftAt, latest.mark))) this.gateways[name] = latest.address;
      else delete this.gateways[name];
    }
  }

  /** An older version reads only `gateways`, and so waits even for those that have left. */
  #roster(): Pick<EvidencePart, 'gateways' | 'listed' | 'left'> {
    const all = [...this.#listed];
    return {
      gateways: Object.fromEntries(all.map(([name, { address }]) => [name, address])),
      listed: Object.fromEntries(all.map(([name, { mark }]) => [name, mark])),
      left: Object.fromEntries(this.left),
    };
  }

  #addTerms(given: SaleTerms, since: EventMark): void {
    const key = keyOf({ generation: since.generation, terms_seq: since.seq });
    const known = this.#allTerms.get(key)?.terms;
    // An older gateway's journal has the same terms without these members.
    const { restocked_at, shop_sold_out, supplied_seq } = given;
    const terms = known && (restocked_at ?? shop_sold_out ?? supplied_seq) === undefined ? known : given;
    this.#allTerms.set(key, { terms, mark: since });
    if (!this.#terms || compareMarks(since, this.#terms.mark) >= 0) this.#terms = { terms, mark: since };
  }

  async addJournal(folder: string, sale: string): Promise<void> {
    for (const file of journalFiles(folder)) {
      await readJournal(file, (entry, header) => {
        if (header.sale !== sale) throw new OperatorError(`${file} is a journal of ${header.sale}, not of ${sale}`);
        this.heard.add(header.gateway);
        this.add({ ...entry, claims: claimsIn(entry) });
        if (header.store === 'embedded' && compareMarks(entry.mark, this.latest) === 0)
          this.#latestEmbedded = this.latest;
      });
    }
    // A callback that ends meanwhile is owed before its intent is removed, so one of these two reads finds it.
    this.add({ mark: this.latest, intents: await readIntents(folder), owed: await readOwed(folder) });
    await readSpool(folder, (id, request) => {
      this.requests[id] = request;
    });
  }

  /** The same evidence in pieces of a bounded size, without `heard`. */
  parts(): EvidencePart[] {
    const parts: EvidencePart[] = [
      { mark: this.latest, at: this.latestAt, ...this.#roster() },
      ...this.#allTerms.values(),
    ];
    const split = <T>(items: T[], size: number, toPart: (items: T[]) => Partial<EvidencePart>) => {
      for (const batch of inBatches(items, size)) parts.push({ mark: this.latest, ...toPart(batch) });
    };
    split(this.claims.contenders(), CLAIMS_PER_PART, (claims) => ({ claims }));
    split([...this.news.values()], CLAIMS_PER_PART, (news) => ({ news }));
    split([...this.adjustments.values()], CLAIMS_PER_PART, (adjustments) => ({ adjustments }));
    split([...this.intents.values()], CLAIMS_PER_PART, (intents) => ({ intents }));
    split(this.owed, REQUESTS_PER_PART, (owed) => ({ owed }));
    split(Object.entries(this.requests), REQUESTS_PER_PART, (entries) => ({ requests: Object.fromEntries(entries) }));
    return parts;
  }

  /** What a journal that says `known` must be given to stand in for this evidence, in pieces of a bounded size. */
  partsBeyond(known: Evidence): Omit<EvidencePart, 'mark'>[] {
    const beyond = <T>(ours: Iterable<T>, theirs: Iterable<T>) => {
      const texts = new Set([...theirs].map((one) => JSON.stringify(one)));
      return inBatches(
        [...ours].filter((one) => !texts.has(JSON.stringify(one))),
        CLAIMS_PER_PART,
      );
    };
    return [
      ...beyond(this.claims.contenders(), known.claims.contenders()).map((claims) => ({ claims })),
      ...beyond(this.news.values(), known.news.values()).map((news) => ({ news })),
      ...beyond(this.adjustments.values(), known.adjustments.values()).map((adjustments) => ({ adjustments })),
      // Last, so that a journal that was cut short excuses no gateway whose claims it lacks.
      this.#roster(),
    ];
  }
}
