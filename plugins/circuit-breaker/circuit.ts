import { lock, unlock } from 'sluice-gateway/sdk';

export interface CircuitOptions {
  failure_ratio: number;
  min_requests: number;
  window: number;
  open_for: number;
}

/** The window slides in this many steps. */
const BUCKETS = 10;

// The cells of a circuit: when the next probe may go (zero while closed), the number of the latest probe, and for each
// bucket, which stretch of time it counts, its requests and its failures.
const PROBE_AT = 0;
const PROBE = 1;
const FIRST_BUCKET = 2;
const CELLS = FIRST_BUCKET + BUCKETS * 3;

/** One server's circuit, in memory that threads share: closed, open, or half-open with one probe out. */
export class Circuit {
  static readonly BYTES = 8 + CELLS * 8;
  readonly #options: CircuitOptions;
  readonly #lock: Int32Array;
  readonly #cells: Float64Array;

  constructor(memory: SharedArrayBuffer, options: CircuitOptions) {
    this.#options = options;
    this.#lock = new Int32Array(memory, 0, 1);
    this.#cells = new Float64Array(memory, 8, CELLS);
  }

  get closed(): boolean {
    return this.#cells[PROBE_AT] === 0;
  }

  /** Counts an ordinary request. Returns whether that opened the circuit. */
  record(failed: boolean, now: number): boolean {
    lock(this.#lock, 0);
    const opens = this.closed && this.#count(failed, now);
    if (opens) this.#cells[PROBE_AT] = now + this.#options.open_for;
    unlock(this.#lock, 0);
    return opens;
  }

  /** Returns the number of a probe that may go now, if one may. If it has no result in `patience`, another may go. */
  takeProbe(now: number, patience: number): number | undefined {
    const cells = this.#cells;
    if (now < (cells[PROBE_AT] as number)) return undefined;
    lock(this.#lock, 0);
    const probe = !this.closed && now >= (cells[PROBE_AT] as number) ? (cells[PROBE] as number) + 1 : undefined;
    if (probe !== undefined) cells.set([now + patience, probe], PROBE_AT);
    unlock(this.#lock, 0);
    return probe;
  }

  /** `failed` is undefined if the probe told nothing about the server. Returns whether the circuit closed. */
  endProbe(probe: number, failed: boolean | undefined, now: number): boolean {
    const cells = this.#cells;
    lock(this.#lock, 0);
    const current = !this.closed && cells[PROBE] === probe;
    if (current && failed === false) cells.fill(0, FIRST_BUCKET)[PROBE_AT] = 0;
    else if (current) cells[PROBE_AT] = failed ? now + this.#options.open_for : now;
    unlock(this.#lock, 0);
    return current && failed === false;
  }

  /** Returns whether the window now holds too many failures. */
  #count(failed: boolean, now: number): boolean {
    const cells = this.#cells;
    const stretch = Math.floor((now * BUCKETS) / this.#options.window);
    const bucket = FIRST_BUCKET + (stretch % BUCKETS) * 3;
    if (cells[bucket] !== stretch) cells.set([stretch, 0, 0], bucket);
    (cells[bucket + 1] as number)++;
    if (failed) (cells[bucket + 2] as number)++;

    let requests = 0;
    let failures = 0;
    for (let at = FIRST_BUCKET; at < CELLS; at += 3) {
      if (Math.abs(stretch - (cells[at] as number)) >= BUCKETS) continue;
      requests += cells[at + 1] as number;
      failures += cells[at + 2] as number;
    }
    return failures > 0 && requests >= this.#options.min_requests && failures / requests >= this.#options.failure_ratio;
  }
}
