import { readFileSync } from 'node:fs';
import { seqOf } from '../model/events.js';
import { type Claim, isTaken, MAX_RELEASED } from '../model/records.js';
import { eventOf } from '../stores/redis/reading.js';
import type { Scripts } from '../stores/redis/scripts.js';
import { type ClaimSource, type EventLog, type FoundClaims, MAX_FOUND } from './source.js';

/** Small enough that a buyer's call never waits long behind one. */
const BATCH_SIZE = 500;

const script = (name: string) => readFileSync(new URL(`./lua/${name}.lua`, import.meta.url), 'utf8');
const CLAIMS_OF_BUYER = script('claims-of-buyer');
const EVENTS_OF_CLAIM = script('events-of-claim');

/** Ranges of the key `:index`, whose members begin with the state. The higher end is first. */
type StateRange = readonly [string, string];
const SOLD: StateRange = ['(sold;', '(sold:'];
/** `refund_due`, `refunded` and `released` are next to each other. */
const GIVEN_BACK: readonly StateRange[] = [
  ['(failed;', '(failed:'],
  ['(released;', '(refund_due:'],
];

interface StoredBuyer {
  units: number;
  open: Record<string, true>;
  bought?: string[];
}

export class RedisSource implements ClaimSource {
  readonly #scripts: Scripts;

  constructor(scripts: Scripts) {
    this.#scripts = scripts;
  }

  async claimsWithIds(sale: string, ids: readonly string[]): Promise<Claim[]> {
    const scripts = this.#scripts;
    const texts = ids.length > 0 ? await scripts.redis.hmget(scripts.key(sale, 'claims'), ...ids) : [];
    return texts.flatMap((text): Claim[] => (text ? [JSON.parse(text)] : []));
  }

  async claimsOfOrder(sale: string, order: string): Promise<Claim[]> {
    const scripts = this.#scripts;
    const orders = scripts.key(sale, 'orders');
    const members = await scripts.redis.zrangebylex(orders, `[${order} `, `(${order}!`, 'LIMIT', 0, MAX_FOUND + 1);
    return this.claimsWithIds(
      sale,
      members.map((member) => member.slice(order.length + 1)),
    );
  }

  /**
   * The buyer's record names the open claims, and as a rule the sold ones. Its count of units shows when it does not, as
   * after a sale by an older gateway. Only then are the sold claims searched. Those that gave their units back always are.
   */
  async claimsOfBuyer(sale: string, buyers: readonly string[], timeIsUp: AbortSignal): Promise<FoundClaims> {
    const scripts = this.#scripts;
    const [texts, released] = await Promise.all([
      scripts.redis.hmget(scripts.key(sale, 'buyers'), ...buyers),
      scripts.redis.zlexcount(scripts.key(sale, 'index'), '(released:', '(released;'),
    ]);
    const records = texts.flatMap((text): StoredBuyer[] => (text ? [JSON.parse(text)] : []));
    const units = records.reduce((sum, record) => sum + record.units, 0);
    const found = new Map<string, Claim>();
    const add = (claims: Claim[]) => {
      for (const claim of claims) if (buyers.includes(claim.buyer)) found.set(claim.id, claim);
    };
    const hasAllUnits = () =>
      [...found.values()].reduce((sum, { state, quantity }) => sum + (isTaken(state) ? quantity : 0), 0) >= units;
    add(
      await this.claimsWithIds(
        sale,
        records.flatMap(({ open, bought = [] }) => [...Object.keys(open), ...bought]),
      ),
    );

    let isCutShort = false;
    for (const range of [...GIVEN_BACK, ...(hasAllUnits() ? [] : [SOLD])]) {
      for await (const { claims, isLast } of this.#search(sale, buyers, range)) {
        add(claims);
        if (isLast || found.size > MAX_FOUND || (range === SOLD && hasAllUnits())) break;
        isCutShort ||= timeIsUp.aborted;
        if (isCutShort) break;
      }
    }
    const claims = [...found.values()];
    return { claims, gap: isCutShort ? 'out_of_time' : released >= MAX_RELEASED ? 'forgotten' : undefined };
  }

  async events(sale: string): Promise<EventLog> {
    const { redis } = this.#scripts;
    const key = this.#scripts.key(sale, 'events');
    const readFrom = async (seq: number, count: number) =>
      (await redis.xrange(key, seq, '+', 'COUNT', count)).map(([id, fields]) => eventOf(id, fields));
    const [[first], [last]] = await Promise.all([readFrom(0, 1), redis.xrevrange(key, '+', '-', 'COUNT', 1)]);
    const end = last ? seqOf(last[0]) + 1 : 0;
    const after = (id: string | undefined) => (id ? seqOf(id) + 1 : end);
    return {
      start: first ? seqOf(first.id) : end,
      end,
      pageSize: BATCH_SIZE,
      timeAt: async (seq) => (await readFrom(seq, 1))[0]?.at ?? Infinity,
      async read(seq, claimId) {
        if (claimId === undefined) {
          const events = await readFrom(seq, BATCH_SIZE);
          return { events, next: after(events.at(-1)?.id) };
        }
        const reply = await redis.eval(EVENTS_OF_CLAIM, 1, key, claimId, seq, BATCH_SIZE);
        const [lastId, entries] = reply as [string, [string, string[]][]];
        const events = entries.map(([id, fields]) => eventOf(id, fields));
        return { events: events.filter(({ claim }) => claim?.id === claimId), next: after(lastId) };
      },
    };
  }

  /** In each state, the newest claims come first. */
  async *#search(sale: string, buyers: readonly string[], [high, low]: StateRange) {
    const scripts = this.#scripts;
    const keys = [scripts.key(sale, 'claims'), scripts.key(sale, 'index')];
    for (let from = high; ; ) {
      const reply = await scripts.redis.eval(CLAIMS_OF_BUYER, keys.length, ...keys, from, low, BATCH_SIZE, ...buyers);
      const [last, texts] = reply as [string, string[]];
      yield { claims: texts.map((text): Claim => JSON.parse(text)), isLast: last === '' };
      if (last === '') return;
      from = `(${last}`;
    }
  }
}
