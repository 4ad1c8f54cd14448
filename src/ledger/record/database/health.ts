import { Coalescer } from '../../../lib/coalescer.js';
import { within } from '../../../lib/deadline.js';
import { OutageTracker } from '../../../lib/outage-tracker.js';
import type { Log } from '../../../sdk/index.js';
import { CALL_TIMEOUT_MS, COMMIT_TIMEOUT_MS, OUTAGE_POLL_MS } from '../../model/timing.js';
import type { Database } from './tables.js';

const PROBE_INTERVAL_MS = 5000;
/** A wait of this length is reason to probe. */
const SLOW_MS = 200;
const MAX_LOGGED_CAUSES = 10;

/** A probe may have to connect first. Each round trip needs a turn of the event loop, however soon it is answered. */
const PROBE_TURNS = 16;

/** Gives `work` the time of one call, in steps. A worker whose turns are long thus does not take its own lag for an outage. */
function withinTurns(work: Promise<void>): Promise<void> {
  return new Promise((resolve, reject) => {
    let turns = 0;
    const timer = setInterval(() => {
      if (++turns === PROBE_TURNS) reject(new Error(`it did not answer within ${CALL_TIMEOUT_MS} ms`));
    }, CALL_TIMEOUT_MS / PROBE_TURNS);
    work.then(resolve, reject).finally(() => clearInterval(timer));
  });
}

/** Whether the database takes a commit in time, by one worker's probes. */
export class DatabaseHealth {
  readonly #database: Database;
  readonly #outage: OutageTracker;
  readonly #probes = new Coalescer(() => this.#probe());
  #timer: NodeJS.Timeout | undefined;
  #isRunning = false;
  /** The waits that end as soon as the database is found to be down. */
  readonly #waits = new Set<(error: Error) => void>();

  constructor(database: Database, log: Log, onBack: () => void) {
    this.#database = database;
    this.#outage = new OutageTracker({
      onDown: (cause) => log.error({ cause }, 'the database is unavailable, so no unit is granted'),
      onUp: () => {
        log.info({}, 'the database is back');
        onBack();
      },
      maxCauses: MAX_LOGGED_CAUSES,
    });
  }

  get isDown(): boolean {
    return this.#outage.isDown;
  }

  start(): void {
    this.#isRunning = true;
    void this.check();
  }

  /** Probes now, unless a probe is under way. It never rejects. */
  check(): Promise<void> {
    return this.#probes.join();
  }

  /** Limits a wait for the database, and ends it early if a probe fails meanwhile. */
  limit<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.check(), SLOW_MS);
      this.#waits.add(reject);
      within(COMMIT_TIMEOUT_MS, work)
        .then(resolve, reject)
        .finally(() => {
          clearTimeout(timer);
          this.#waits.delete(reject);
        });
    });
  }

  stop(): void {
    this.#isRunning = false;
    clearTimeout(this.#timer);
  }

  async #probe(): Promise<void> {
    if (!this.#isRunning) return;
    clearTimeout(this.#timer);
    const probing = this.#database.probe();
    try {
      await withinTurns(probing);
      this.#outage.succeeded();
    } catch (error) {
      if (this.#isRunning) this.#outage.failed(error);
      for (const reject of this.#waits) reject(new Error('the database is unavailable'));
    }
    // Probes must not pile up against a server that has stopped answering.
    await probing.catch(() => {});
    const pause = this.isDown ? OUTAGE_POLL_MS : PROBE_INTERVAL_MS;
    if (this.#isRunning) this.#timer = setTimeout(() => this.check(), pause).unref();
  }
}
