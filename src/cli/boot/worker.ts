import { setTimeout as sleep } from 'node:timers/promises';
import { type Config, readConfig } from '../../config/config.js';
import { ConfigError, type Problem } from '../../config/problems.js';
import type { Source } from '../../config/source.js';
import { LiveFleet } from '../../fleet/fleet.js';
import { Listener } from '../../http/listener.js';
import { Upstreams } from '../../http/upstreams.js';
import { Dispatcher } from '../../runtime/dispatcher.js';
import type { Services } from '../../runtime/host.js';
import { createLog, sparingly } from '../../runtime/log.js';
import { Meters } from '../../runtime/meters.js';
import { loadPlugins } from '../../runtime/plugins.js';
import { SharedMemory } from '../../runtime/shared-memory.js';
import type { AdminRoute, Clock, Log } from '../../sdk/index.js';
import { LiveLedger } from '../../stock/ledger.js';
import { openGatewayStore } from '../../stock/open.js';

/** After the drain, settlements get this long to reach the store. */
const SETTLE_TIME = 5000;

export interface WorkerOptions {
  /** Given to every worker but the lead, which speaks for the gateway. */
  memory?: SharedMemory;
  clock?: Clock;
  log?: Log;
}

/** All that serves requests on one thread. */
export class Worker {
  readonly config: Config;
  readonly log: Log;
  readonly memory: SharedMemory;
  readonly meters = new Meters();
  readonly ledger: LiveLedger;
  readonly listener: Listener;
  readonly #clock: Clock;
  readonly #upstreams: Upstreams;
  readonly #fleet: LiveFleet;
  readonly #dispatcher: Dispatcher;

  /** Builds everything and touches nothing, which is all that `sluice check` does. */
  static async build(source: Source, options: WorkerOptions = {}): Promise<Worker> {
    const problems: Problem[] = [];
    const config = readConfig(source, problems);
    const worker = config && new Worker(config, await loadPlugins(config), options);
    if (!worker || problems.length > 0) throw new ConfigError(source.file, problems);
    return worker;
  }

  private constructor(config: Config, plugins: Services['plugins'], options: WorkerOptions) {
    const { memory = new SharedMemory(), clock = Date, log = createLog(config.log.level) } = options;
    const metrics = this.meters;
    this.config = config;
    this.log = log;
    this.memory = memory;
    this.#clock = clock;
    this.ledger = new LiveLedger(config.sales, { clock, log, metrics });
    this.#upstreams = new Upstreams(config.upstreams.values(), { log, memory, metrics, lead: !options.memory });
    const upstreams = this.#upstreams.byName;
    const warn = sparingly((facts) => log.warn(facts, 'shared state is out of reach'));
    const onError = (error: unknown) => warn({ cause: error instanceof Error ? error.message : error });
    const fleet = new LiveFleet(config, { memory: memory.block('node', 8), lead: !options.memory, clock, onError });
    this.#fleet = fleet;
    const services = { plugins, upstreams, ledger: this.ledger, fleet, metrics, memory, kept: new Map(), clock, log };
    this.#dispatcher = new Dispatcher(config, services, this.#upstreams);
    this.listener = new Listener(config, this.#dispatcher, services);
  }

  get adminRoutes(): readonly AdminRoute[] {
    return this.#dispatcher.adminRoutes;
  }

  /** Makes it ready to listen. */
  async open(): Promise<void> {
    const { config, log } = this;
    const { lead } = this.#fleet;
    if (config.sales.length > 0)
      await this.ledger.open(
        await openGatewayStore(config, { lead, log, clock: this.#clock }),
        lead ? config.events.webhook : undefined,
      );
    await this.#fleet.open();
    this.#upstreams.start();
    await this.#dispatcher.start();
  }

  /** Once the listener has stopped accepting: finishes what is in flight, settles its claims, and closes everything. */
  async drain(): Promise<void> {
    const dispatcher = this.#dispatcher;
    dispatcher.retire();
    const quiet = () => this.listener.connections + dispatcher.inFlight === 0;
    if (!(await until(quiet, this.config.limits.drain_time))) {
      this.log.warn({ requests: dispatcher.inFlight }, 'limits.drain_time is over; cutting off what is left');
    }
    this.listener.close();
    await this.#upstreams.close();
    await until(() => quiet() && this.ledger.settled, SETTLE_TIME);
    await dispatcher.stop();
    await Promise.all([this.ledger.close(), this.#fleet.close()]);
  }
}

async function until(condition: () => boolean, milliseconds: number): Promise<boolean> {
  const end = performance.now() + milliseconds;
  while (!condition() && performance.now() < end) await sleep(10);
  return condition();
}
