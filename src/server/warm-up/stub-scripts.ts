import type { LogQuery } from '../../ledger/catalogue/log.js';
import { availableIn, NEVER_OPENED, type SaleStatus } from '../../ledger/model/records.js';

export type RespValue = string | number | RespValue[];

/** What the stub reads of a ledger script's input, or of one step of its batch. */
interface StubInput {
  op: string;
  channel: string;
  nonce: string;
  id?: string;
  buyer?: string;
  stock?: number;
  hold?: number;
  batch?: object[];
}

/**
 * Stands in for the Lua scripts, with replies of their shape. It only counts units: it keeps no claims and no buyers,
 * and every step but a claim succeeds.
 */
export class StubScripts {
  readonly #publish: (channel: string, message: string) => void;
  readonly #sales = new Map<string, SaleStatus>();
  readonly #catalogue: RespValue[] = [];

  constructor(publish: (channel: string, message: string) => void) {
    this.#publish = publish;
  }

  /** A script is told by its first key. */
  run(key: string, [input = '', batch = '']: string[]): RespValue {
    if (key.endsWith(':sale')) return this.#step(key, JSON.parse(input));
    if (key.includes(':catalogue')) return this.#exchangeCatalogue(JSON.parse(input), batch);
    // A board, which is always empty.
    return ['', '0', [], Date.now()];
  }

  #exchangeCatalogue({ after, worker, append }: LogQuery, batch: string): RespValue {
    const log = this.#catalogue;
    if (append) log.push([`${log.length + 1}-1`, ['batch', batch]]);
    const reply = {
      ...{ now: Date.now(), position: { seq: log.length, nonce: '1' }, acknowledged: log.length },
      ...{ whole: !after, appended: append !== undefined, files: worker?.file ?? '', has_peers: false },
    };
    return [JSON.stringify(reply), log.slice(after?.seq ?? 0), []];
  }

  #step(key: string, input: StubInput): string {
    const now = Date.now();
    const status = this.#sales.get(key) ?? { ...NEVER_OPENED, seq: 1, terms_seq: 1, stock: input.stock ?? 0, now };
    this.#sales.set(key, status);
    status.now = now;
    if (input.op === 'acknowledge') return JSON.stringify({ code: 'ok', claims: [], status, unaware: {} });
    // Each step of a batch has only what differs from the one before it.
    const results = input.batch?.map((step) => resultOf(Object.assign(input, step), status));
    if (results) this.#publish(input.channel, JSON.stringify(status));
    return JSON.stringify({ code: 'ok', claims: [], status, results });
  }
}

function resultOf({ op, id, buyer, nonce, hold = 0 }: StubInput, status: SaleStatus) {
  if (op === 'claim' && availableIn(status) === 0) return { code: 'sold_out', claims: [] };
  const { now } = status;
  const isSold = op === 'ordered';
  if (op === 'claim') status.held++;
  if (isSold) [status.held, status.sold] = [status.held - 1, status.sold + 1];
  status.next_due = status.held > 0 ? now + 60_000 : undefined;
  status.nonce = nonce;
  status.seq++;
  const claim = {
    id,
    buyer,
    state: isSold ? 'sold' : 'held',
    quantity: 1,
    rev: 1,
    claimed_at: now,
    expires_at: now + hold,
  };
  return { code: 'ok', claims: [claim] };
}
