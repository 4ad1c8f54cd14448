import { randomInt } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { jsonForLua } from '../../../redis/json.js';
import { type CatalogueLog, type LogQuery, type LogReply, PRESENCE_MS } from '../../catalogue/log.js';
import type { LedgerConnection } from './ledger-connection.js';
import type { Subscriber } from './subscriber.js';

const EXCHANGE = readFileSync(new URL('./lua/catalogue/exchange.lua', import.meta.url), 'utf8');

/** In the place of a sale's name in keys. No sale's name has a colon. */
const TAG = ':catalogue';
const KEYS = ['head', 'log', 'workers', 'files'] as const;

type RawReply = [
  json: string,
  batches: [id: string, fields: [name: 'batch', json: string]][],
  lists: (string | null)[],
];
type WithCatalogueScript = { sluiceCatalogue(...keysAndArguments: string[]): Promise<RawReply> };

/** The catalogue on Redis. */
export class RedisCatalogueLog implements CatalogueLog {
  readonly #connection: LedgerConnection;
  readonly #subscriber: () => Subscriber;
  readonly #onAnswer: () => void;
  #isWatched = false;

  /** `subscriber` connects on first use. */
  constructor(connection: LedgerConnection, subscriber: () => Subscriber, onAnswer: () => void) {
    this.#connection = connection;
    this.#subscriber = subscriber;
    this.#onAnswer = onAnswer;
    connection.scripts.redis.defineCommand('sluiceCatalogue', { lua: EXCHANGE, numberOfKeys: KEYS.length });
  }

  get isWatching(): boolean {
    return this.#isWatched && this.#subscriber().isSubscribed;
  }

  async exchange({ append, worker, ...query }: LogQuery): Promise<LogReply> {
    await this.#connection.usable();
    const { scripts } = this.#connection;
    const input = {
      ...query,
      worker: worker && { ...worker, names: undefined },
      append: append && { ...append, batch: undefined },
      has_entries: Boolean(append?.batch.entries?.length),
      ...{ nonce: `${randomInt(1, 2 ** 47)}`, channel: scripts.channel(TAG), presence_ms: PRESENCE_MS },
    };
    const [json, batches, lists] = await (scripts.redis as unknown as WithCatalogueScript).sluiceCatalogue(
      ...KEYS.map((name) => scripts.key(TAG, `v1:${name}`)),
      jsonForLua(input),
      append ? JSON.stringify(append.batch) : '',
      worker?.names ? JSON.stringify(worker.names) : '',
    );
    this.#onAnswer();
    return {
      ...JSON.parse(json),
      batches: batches.map(([id, [, text]]) => ({ seq: Number.parseInt(id, 10), batch: JSON.parse(text) })),
      listed: query.wants_listed && !lists.includes(null) ? lists.flatMap((list) => JSON.parse(`${list}`)) : undefined,
    };
  }

  /** How many gateways have a worker that is live at `now`, and is not stopping. */
  async countGateways(now: number): Promise<number> {
    return (await this.liveGateways(now)).length;
  }

  /** Their names. A worker's id is its gateway's name, a space, the gateway's address, a slash and its thread. */
  async liveGateways(now: number): Promise<string[]> {
    const { scripts } = this.#connection;
    const workers = Object.entries(await scripts.redis.hgetall(scripts.key(TAG, 'v1:workers')));
    const live = workers.filter(([, json]) => {
      const { until, seq }: { until: number; seq?: number } = JSON.parse(json);
      return until > now && seq !== undefined;
    });
    const gateways = new Set(live.map(([id]) => id.slice(0, id.lastIndexOf('/'))));
    return [...gateways].map((gateway) => gateway.slice(0, gateway.lastIndexOf(' ')));
  }

  watch(listener: () => void): void {
    this.#isWatched = true;
    this.#subscriber().listen(this.#connection.scripts.channel(TAG), listener);
  }
}
