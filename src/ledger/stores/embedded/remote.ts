import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { NAME } from '../../../config/schemas.js';
import { within } from '../../../lib/deadline.js';
import { OperatorError } from '../../../lib/errors.js';
import type { CatalogueLog, LogQuery, LogReply } from '../../catalogue/log.js';
import type { IndexQuery, IndexReply, SaleIndex } from '../../lookup/sale-index.js';
import { type Audit, audit } from '../../model/audit.js';
import type { Command, CommandResult } from '../../model/commands.js';
import {
  type Claim,
  type ClaimPage,
  oldestFirst,
  type PageQuery,
  type SaleRecord,
  type Snapshot,
} from '../../model/records.js';
import type { Store } from '../store.js';
import { type EmbeddedStore, inBatches } from './store.js';

// While a gateway has the lock of the embedded ledger, the CLI reaches it by the lock's socket: one JSON line each way.
// Whoever may write to that socket may write to the journal beside it, so there is nothing more to check.
// A gateway of an earlier version answers any request that it does not know with a snapshot.

const ANSWER_TIMEOUT_MS = 30_000;

/** Stands in a request that is about no one sale. */
const ANY_SALE = 'sluice-any-sale';

const EMPTY_CATALOGUE: Omit<LogReply, 'now'> = {
  ...{ position: { seq: 0, nonce: '0' }, batches: [], whole: true, appended: false },
  ...{ acknowledged: 0, files: '', has_peers: false },
};

type RemoteRequest =
  | { ask: 'apply'; command: Command }
  | { ask: 'page'; query: PageQuery }
  | { ask: 'claims'; after: string }
  | { ask: 'catalogue'; query: LogQuery }
  | { ask: 'index'; query: IndexQuery }
  | { ask: 'peek'; sales: readonly string[] }
  | { ask: 'snapshot' | 'audit' };

export async function serveRemoteCommands(socket: Socket, store: EmbeddedStore): Promise<void> {
  for await (const line of createInterface({ input: socket })) {
    const answer = await answerTo(line, store).then(
      (value) => ({ value }),
      (error: Error) => ({ error: error.message }),
    );
    socket.write(`${JSON.stringify(answer)}\n`);
  }
}

async function answerTo(line: string, store: EmbeddedStore): Promise<unknown> {
  const request: RemoteRequest & { sale: string } = JSON.parse(line);
  if (!NAME.test(request.sale)) throw new Error('that is no name of a sale');
  if (request.ask === 'catalogue') return store.catalogue.exchange(request.query);
  if (request.ask === 'index') return store.index.exchange(request.query);
  if (request.ask === 'peek') return store.peek(request.sales.map((sale) => (NAME.test(sale) ? sale : ANY_SALE)));
  if (request.ask === 'apply') return store.apply(request.sale, request.command);
  if (request.ask === 'claims') return store.claimsAfter(request.sale, request.after);
  if (request.ask === 'audit') return store.audit(request.sale);
  return request.ask === 'page' ? store.page(request.sale, request.query) : store.snapshot(request.sale);
}

/** The embedded ledger of another process. Answers come in the order of the questions. */
export class RemoteStore implements Store {
  readonly catalogue: CatalogueLog = {
    exchange: async (query) => {
      const answer = await this.#ask<LogReply | Snapshot>(ANY_SALE, { ask: 'catalogue', query });
      if ('position' in answer) return answer;
      if (query.append) throw new OperatorError('the running gateway is too old to have a catalogue; upgrade it');
      return { ...EMPTY_CATALOGUE, now: answer.status.now };
    },
    watch() {},
    isWatching: false,
  };
  readonly index: SaleIndex = {
    exchange: async (query) => {
      const answer = await this.#ask<IndexReply | Snapshot>(ANY_SALE, { ask: 'index', query });
      if ('head' in answer) return answer;
      throw new OperatorError('the running gateway is too old to have an index; upgrade it');
    },
  };
  readonly #socket: Socket;
  readonly #answers: AsyncIterator<string>;

  constructor(socket: Socket) {
    this.#socket = socket;
    this.#answers = createInterface({ input: socket })[Symbol.asyncIterator]();
  }

  /** The other process reads the journal. */
  async load(): Promise<void> {}

  apply(sale: string, command: Command): Promise<CommandResult> {
    return this.#ask(sale, { ask: 'apply', command });
  }

  async peek(sales: readonly string[]): Promise<(SaleRecord | undefined)[]> {
    const answer = await this.#ask<(SaleRecord | null)[] | Snapshot>(ANY_SALE, { ask: 'peek', sales });
    const statusOf = async (sale: string) => (await this.apply(sale, { op: 'status' })).status;
    const records = Array.isArray(answer) ? answer : await Promise.all(sales.map(statusOf));
    return records.map((record) => (record?.seq ? record : undefined));
  }

  /** The other process has the files. */
  async rest(): Promise<void> {}

  page(sale: string, query: PageQuery): Promise<ClaimPage> {
    return this.#ask(sale, { ask: 'page', query });
  }

  snapshot(sale: string): Promise<Snapshot> {
    return this.#ask(sale, { ask: 'snapshot' });
  }

  async audit(sale: string): Promise<Audit> {
    const answer = await this.#ask<Audit | Snapshot>(sale, { ask: 'audit' });
    return 'status' in answer ? audit(answer) : answer;
  }

  scan(sale: string): AsyncIterable<Claim[]> {
    return inBatches(async (after) => {
      const answer = await this.#ask<Claim[] | Snapshot>(sale, { ask: 'claims', after });
      return Array.isArray(answer) ? answer : oldestFirst(answer.claims.filter(({ id }) => id > after));
    });
  }

  /** Only the CLI uses this store, and it watches no sale. */
  watch(): void {}

  async feed(): Promise<never> {
    throw new Error('only the process that keeps the ledger delivers its events');
  }

  async close(): Promise<void> {
    this.#socket.destroy();
  }

  async #ask<T>(sale: string, request: RemoteRequest): Promise<T> {
    this.#socket.write(`${JSON.stringify({ sale, ...request })}\n`);
    const line = await within(ANSWER_TIMEOUT_MS, this.#answers.next());
    if (line.done) throw new OperatorError('the process that keeps the ledger has stopped; try again');
    const { value, error } = JSON.parse(line.value);
    if (error !== undefined) throw new OperatorError(error);
    return value;
  }
}
