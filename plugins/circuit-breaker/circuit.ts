import { backoff, lock, unlock } from 'sluice-gateway/sdk';

export interface CircuitOptions {
  failure_ratio: number;
  slow_ratio: number;
  min_requests: number;
  window: number;
  open_for: number;
  max_open_for: number;
  probes: number;
  probe_timeout: number;
}

export type CallResult = 'good' | 'slow' | 'failed';

export const MAX_PROBES = 16;

/** The window slides in this many steps. */
const BUCKETS = 10;

// The cells of a circuit: until when it is open (zero while closed), how often in a row it has opened, when it last
// closed, and the number of the latest probe. Then for each probe, its number and its deadline, which is Infinity once
// it has succeeded. Then for each bucket, which interval it counts, its requests, its failures and its slow calls.
const OPEN_UNTIL = 0;
const TRIPS = 1;
const CLOSED_AT = 2;
const LATEST_PROBE = 3;
const FIRST_PROBE = 4;
const FIRST_BUCKET = FIRST_PROBE + MAX_PROBES * 2;
const CELLS = FIRST_BUCKET + BUCKETS * 4;

/** One server's circuit, in memory that threads share: closed, open, or half-open with a few probes out. */
export class Circuit {
  static readonly BYTES = 8 + CELLS * 8;
  readonly #options: CircuitOptions;
  /** The lock, and then the owner. */
  readonly #lock: Int32Array;
  readonly #cells: Float64Array;

  constructor(memory: SharedArrayBuffer, options: CircuitOptions, offset = 0) {
    this.#options = options;
    this.#lock = new Int32Array(memory, offset, 2);
    this.#cells = new Float64Array(memory, offset + 8, CELLS);
  }

  /** For memory that passes from one server to another: starts afresh, unless `owner` has it already. */
  assignTo(owner: number): this {
    lock(this.#lock, 0);
    if (this.#lock[1] !== (owner | 0)) this.#cells.fill(0);
    this.#lock[1] = owner;
    unlock(this.#lock, 0);
    return this;
  }

  get closed(): boolean {
    return this.#cells[OPEN_UNTIL] === 0;
  }

  /** Milliseconds until the circuit is half-open. */
  openFor(now: number): number {
    return Math.max(0, this.#get(OPEN_UNTIL) - now);
  }

  /** Counts an ordinary request. Returns whether that opened the circuit. */
  record(result: CallResult, now: number): boolean {
    lock(this.#lock, 0);
    const opens = this.closed && this.#count(result, now);
    // Backoff resets only after a whole window closed: a server may pass the probes and still fail under load.
    if (opens && now - this.#get(CLOSED_AT) >= this.#options.window) this.#cells[TRIPS] = 0;
    if (opens) this.#open(now);
    unlock(this.#lock, 0);
    return opens;
  }

  /** Returns a probe number if a probe may be sent now. A probe that is past its deadline loses its slot. */
  takeProbe(now: number): number | undefined {
    if (this.openFor(now) > 0) return undefined;
    const { probes, probe_timeout } = this.#options;
    let probe: number | undefined;
    lock(this.#lock, 0);
    if (!this.closed && this.openFor(now) === 0) {
      // Always allow one probe, even if a reload has lowered `probes` to the number that have succeeded.
      const slots = Math.max(probes, this.#succeeded() + 1);
      for (let at = FIRST_PROBE; at < FIRST_PROBE + slots * 2 && probe === undefined; at += 2) {
        if (now < this.#get(at + 1)) continue;
        probe = ++(this.#cells[LATEST_PROBE] as number);
        this.#cells.set([probe, now + probe_timeout], at);
      }
    }
    unlock(this.#lock, 0);
    return probe;
  }

  /** `result` is undefined if the probe showed nothing about the server. Returns the circuit's change, if any. */
  endProbe(probe: number, result: CallResult | undefined, now: number): 'opened' | 'closed' | undefined {
    let change: 'opened' | 'closed' | undefined;
    lock(this.#lock, 0);
    for (let at = FIRST_PROBE; at < FIRST_BUCKET; at += 2) {
      if (this.#get(at) !== probe) continue;
      this.#cells.set([0, result === 'good' ? Infinity : 0], at);
      if (result === 'good') change = this.#succeeded() >= this.#options.probes ? 'closed' : undefined;
      else if (result) change = 'opened';
    }
    if (change === 'opened') this.#open(now);
    if (change === 'closed') this.#close(now);
    unlock(this.#lock, 0);
    return change;
  }

  #open(now: number): void {
    const { open_for, max_open_for } = this.#options;
    const trips = (this.#cells[TRIPS] as number)++;
    this.#cells.fill(0, FIRST_PROBE)[OPEN_UNTIL] = now + backoff(trips, { initial: open_for, max: max_open_for });
  }

  #close(now: number): void {
    this.#cells.fill(0, FIRST_PROBE)[OPEN_UNTIL] = 0;
    this.#cells[CLOSED_AT] = now;
  }

  #succeeded(): number {
    let succeeded = 0;
    for (let at = FIRST_PROBE; at < FIRST_BUCKET; at += 2) if (this.#get(at + 1) === Infinity) succeeded++;
    return succeeded;
  }

  /** Returns whether the window now holds too many failures or slow calls. */
  #count(result: CallResult, now: number): boolean {
    const cells = this.#cells;
    const { window, min_requests, failure_ratio, slow_ratio } = this.#options;
    const interval = Math.floor((now * BUCKETS) / window);
    const bucket = FIRST_BUCKET + (interval % BUCKETS) * 4;
    if (cells[bucket] !== interval) cells.set([interval, 0, 0, 0], bucket);
    (cells[bucket + 1] as number)++;
    if (result !== 'good') (cells[bucket + (result === 'failed' ? 2 : 3)] as number)++;

    let requests = 0;
    let failed = 0;
    let slow = 0;
    for (let at = FIRST_BUCKET; at < CELLS; at += 4) {
      if (Math.abs(interval - this.#get(at)) >= BUCKETS) continue;
      requests += this.#get(at + 1);
      failed += this.#get(at + 2);
      slow += this.#get(at + 3);
    }
    if (requests < min_requests) return false;
    return (failed > 0 && failed / requests >= failure_ratio) || (slow > 0 && slow / requests >= slow_ratio);
  }

  #get(cell: number): number {
    return this.#cells[cell] as number;
  }
}
