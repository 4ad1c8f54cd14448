import { randomInt, randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { SaleConfig } from '../../config/config.js';
import { unitsIn } from '../model/audit.js';
import { markOfEvent } from '../model/events.js';
import {
  type Claim,
  compareMarks,
  DATABASE_GATEWAY,
  type EventMark,
  type SaleStatus,
  termsOf,
} from '../model/records.js';
import type { DatabaseRecord } from '../record/database/record.js';
import { SaleRewrite } from '../record/database/rewrite.js';
import type { Database, SaleContents, SaleRow } from '../record/database/tables.js';
import { lastMarks } from '../record/journal.js';
import { readPending } from '../record/pending.js';
import { withJournals } from '../stores/redis/changes.js';
import { readNewsAndAdjustments, readQueue, readSnapshot } from '../stores/redis/reading.js';
import type { Scripts } from '../stores/redis/scripts.js';
import { Evidence } from './evidence.js';
import { overtaken, type ReopenOptions, recoveredClaims, SaleRebuild } from './rebuild.js';
import { freeze, type GatherOptions, Recovery, type SaleRecovery } from './recovery.js';

const INQUIRY_PREFIX = 'database-';
const EVENTS_PER_CHECK = 1000;

export const asksForJournals = (inquiry: string): boolean => !inquiry.startsWith(INQUIRY_PREFIX);

export interface DatabaseRecoveryContext {
  readonly scripts: Scripts;
  readonly database: Database;
  readonly record: DatabaseRecord;
}

/** What `gather` has found, besides the evidence. */
interface Gathered {
  inquiry: string;
  status: SaleStatus;
  stored: SaleContents;
  /** What only Redis has counts too. */
  mergesRedis: boolean;
}

/** Whether Redis shows that the database lacks something that was acted on, as after a failover that lost commits. */
const isBehind = ({ head }: SaleRow, { generation, recorded = 0 }: SaleStatus) =>
  (generation - head.generation || recorded - head.seq) > 0;

/** The records that `stored` lacks, or has in another version. */
function differing<Item>(items: Iterable<Item>, stored: readonly Item[], keyOf: (item: Item) => string): Item[] {
  const known = new Map(stored.map((item) => [keyOf(item), item]));
  return [...items].filter((item) => !isDeepStrictEqual(item, known.get(keyOf(item))));
}

/**
 * Rebuilds a sale from the database, which has the last word: what only Redis has was never acted on, and is dropped.
 * While gateways with journals take part, Redis and their journals are merged in, and written to the database first.
 */
export class DatabaseRecovery implements SaleRecovery {
  readonly #context: DatabaseRecoveryContext;
  readonly #sale: string;
  readonly #journals: readonly string[];
  readonly #fromJournals: Recovery;
  readonly #inquiry = INQUIRY_PREFIX + randomUUID();
  readonly #rewrite: SaleRewrite;
  #gathered: Gathered | undefined;

  /** `journals` are the folders that can be read from here. */
  constructor(context: DatabaseRecoveryContext, sale: string, journals: readonly string[]) {
    this.#context = context;
    this.#sale = sale;
    this.#journals = journals;
    this.#fromJournals = new Recovery(context.scripts, sale, journals);
    this.#rewrite = new SaleRewrite(context.database.sales, sale, this.#inquiry, overtaken);
  }

  async isSound(): Promise<boolean> {
    const { scripts, record } = this.#context;
    await scripts.run(this.#sale, { op: 'status', seen: [await record.readHead(this.#sale)] });
    return this.#fromJournals.isSound();
  }

  isOutOfMemory(): Promise<boolean> {
    return this.#fromJournals.isOutOfMemory();
  }

  async gather(maxWait: number, options: GatherOptions = {}): Promise<Evidence> {
    const { scripts, database, record } = this.#context;
    const sale = this.#sale;
    const before = await record.readHead(sale);
    await scripts.run(sale, { op: 'status', seen: [before] });
    const { status, gateways } = await freeze(scripts, sale, { lease: options.lease, inquiry: this.#inquiry });
    // Settlements from an outage of the database may be in Redis alone.
    await record.catchUp(sale, status);
    // A leader that was suspended must not stop a sale that another has recovered.
    const row = await this.#rewrite.begin(({ head }) => head.generation === before.generation);

    const evidence = new Evidence();
    const [stored, pending] = await Promise.all([database.sales.readContents(sale), readPending(database, sale)]);
    const terms = row.head.seq > 0 ? row.terms : undefined;
    evidence.add({ mark: row.head, terms, gateways: row.gateways, ...stored, ...pending });
    evidence.heard.add(DATABASE_GATEWAY);
    const needsJournals = await this.#needsJournals(row, withJournals(gateways));
    const mergesRedis = needsJournals || isBehind(row, status);
    this.#gathered = {
      inquiry: needsJournals ? this.#fromJournals.inquiry : this.#inquiry,
      status,
      stored,
      mergesRedis,
    };
    if (!mergesRedis) return evidence;

    // Without its key, an adjustment that is in Redis's stock would apply again.
    evidence.add({ mark: row.head, ...(await readNewsAndAdjustments(scripts, sale)) });
    if (needsJournals) {
      const hasOutrun = await this.#hasOutrun(row.head, status);
      const isWhole = ({ refused_in, generation }: SaleStatus) => hasOutrun && refused_in === generation;
      return this.#fromJournals.gather(maxWait, { ...options, evidence, isWhole });
    }
    const { claims } = await readSnapshot(scripts, sale, async () => status);
    evidence.add({ mark: status, terms: termsOf(status), claims, requests: await readQueue(scripts, sale) });
    return evidence;
  }

  async reopen(
    evidence: Evidence,
    { stock, per_user }: Pick<SaleConfig, 'stock' | 'per_user'>,
    options: ReopenOptions = {},
  ): Promise<SaleStatus> {
    const { scripts, record } = this.#context;
    const { inquiry, status, stored, mergesRedis } = this.#gathered as Gathered;
    const { sold, paused } = options;
    const claims = recoveredClaims(evidence, sold);
    const units = unitsIn(claims);
    const known = evidence.terms ?? { terms_seq: 0, stock, unlisted: 0 };
    const unlistedAfter = (listed: number) => (sold === undefined ? known.unlisted : Math.max(0, sold - listed));
    const unlisted = unlistedAfter(units.sold);
    const pinned = known.pinned || claims.length + unlisted > 0 || undefined;
    const head = await this.#nextEvent(evidence.latest, status);
    const terms = { ...known, terms_seq: head.seq, unlisted, pinned, paused: known.paused ?? paused };
    const gateways = withJournals(evidence.gateways);

    // The database comes first. If this dies afterwards, the next recovery needs nothing that Redis had.
    await this.#rewrite.write(lackedBy(stored, claims, evidence));
    const row = { name: this.#sale, head, terms, units, gateways };
    await this.#rewrite.finish(row, 'recovered', status.now, status.lease?.automatic);

    if (!mergesRedis) await this.#dropUnrecordedEvents(status);
    const rebuild = new SaleRebuild(scripts, this.#sale, inquiry);
    await rebuild.restore(claims, evidence, true);
    await rebuild.run('resume', { head, terms, gateways: { ...gateways, [DATABASE_GATEWAY]: '' } });
    // Payments that are still owed come first: they need their units, and the shop's count includes them.
    const listed = (await rebuild.settlePending(claims, evidence, per_user, options)).sold;
    const reopened = await rebuild.run('unfreeze', { unlisted: unlistedAfter(listed) });
    await record.catchUp(this.#sale, reopened);
    return reopened;
  }

  async #needsJournals({ head, gateways }: SaleRow, inRedis: SaleRow['gateways']): Promise<boolean> {
    // A sale that the database has never had may be one that is yet to be imported.
    if (head.seq === 0 || Object.keys({ ...gateways, ...inRedis }).length > 0) return true;
    const marks = await Promise.all(this.#journals.map((folder) => lastMarks(folder)));
    return marks.flat().some((mark) => compareMarks(mark, head) > 0);
  }

  /**
   * Whether gateways with journals have recovered the sale, or trimmed its events, since the database's last one. That
   * freezes the sale without a loss, so no gateway can say that it watched one.
   */
  async #hasOutrun(head: EventMark, { generation }: SaleStatus): Promise<boolean> {
    if (generation !== head.generation) return generation > head.generation;
    const { scripts } = this.#context;
    const [first] = await scripts.redis.xrange(scripts.key(this.#sale, 'events'), '-', '+', 'COUNT', 1);
    return first !== undefined && markOfEvent(first[0], generation).seq > head.seq;
  }

  /** They did not happen, so the stream's readers must not get them: a stale Redis may have expired a claim that is sold. */
  async #dropUnrecordedEvents({ generation, recorded, seq: last }: SaleStatus): Promise<void> {
    const { scripts, database } = this.#context;
    const key = scripts.key(this.#sale, 'events');
    for (let from = (recorded ?? last) + 1; from <= last; ) {
      const ids = (await scripts.redis.xrange(key, from, last, 'COUNT', EVENTS_PER_CHECK)).map(([id]) => id);
      if (ids.length === 0) return;
      const marks = ids.map((id) => markOfEvent(id, generation));
      const isRecorded = await database.sales.hasChanges(this.#sale, marks);
      const dropped = ids.filter((_id, index) => !isRecorded[index]);
      if (dropped.length > 0) await scripts.redis.xdel(key, ...dropped);
      from = (marks.at(-1) as EventMark).seq + 1;
    }
  }

  /** The first event of a new generation. It follows all that Redis has too, since its stream's ids can only rise. */
  async #nextEvent(latest: EventMark, status: SaleStatus): Promise<EventMark> {
    const { scripts } = this.#context;
    const [last] = await scripts.redis.xrevrange(scripts.key(this.#sale, 'events'), '+', '-', 'COUNT', 1);
    return {
      generation: Math.max(status.now, latest.generation + 1, status.generation + 1),
      seq: Math.max(latest.seq, status.seq, Number.parseInt(last?.[0] ?? '0', 10)) + 1,
      nonce: `${randomInt(1, 2 ** 47)}`,
    };
  }
}

/** What the recovery has found outside the database. */
function lackedBy(stored: SaleContents, claims: readonly Claim[], evidence: Evidence): SaleContents {
  const queued = claims.filter(({ id, state }) => state === 'queued' && evidence.requests[id] && !stored.requests[id]);
  return {
    claims: differing(claims, stored.claims, ({ id }) => id),
    requests: Object.fromEntries(queued.map(({ id }) => [id, evidence.requests[id] as string])),
    news: differing(evidence.news.values(), stored.news, ({ order }) => order),
    adjustments: differing(evidence.adjustments.values(), stored.adjustments, ({ key }) => key),
  };
}
