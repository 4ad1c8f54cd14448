import { setTimeout as sleep } from 'node:timers/promises';
import { applicable } from '../config/changes.js';
import { type Config, readConfig } from '../config/config.js';
import { ConfigError, type Problem } from '../config/problems.js';
import type { Source } from '../config/source.js';
import { LiveFleet } from '../fleet/fleet.js';
import { Listener } from '../http/downstream/listener.js';
import { loadDiscovery } from '../http/upstream/upstreams.js';
import { SaleClients } from '../ledger/client/sale-clients.js';
import { openGatewayStore } from '../ledger/stores/open.js';
import { SharedMemory } from '../lib/shared-memory.js';
import { TaskScope } from '../lib/task-scope.js';
import { throttleLog } from '../lib/throttle.js';
import type { Clock, Log, Plugin } from '../sdk/index.js';
import { createLog } from '../telemetry/log.js';
import { MetricRegistry, type Sample } from '../telemetry/metric-registry.js';
import { Generation, type WorkerResources } from './generation.js';
import { loadPlugins } from './plugins/loader.js';
import { LifecycleError } from './plugins/step-lifecycle.js';

/** After the drain, settlements get this long to reach the store. */
const SETTLE_TIMEOUT_MS = 5000;

export interface WorkerOptions {
  /** The lead worker's shared memory. The worker that is given none is the lead. */
  memory?: SharedMemory;
  clock?: Clock;
  log?: Log & { level?: string };
  /** Aborts a start that is under way. */
  signal?: AbortSignal;
  /** Plugins that are already loaded, besides those that the config names. Other threads do not get them. */
  plugins?: readonly Plugin[];
}

/** Reads a config, loads its plugins and passes both to `make`. All problems are thrown in one `ConfigError`. */
export async function fromSource<T>(
  source: Source,
  make: (config: Config, plugins: Plugins) => T | Promise<T>,
  { signal, plugins }: Pick<WorkerOptions, 'signal' | 'plugins'> = {},
): Promise<T> {
  const problems: Problem[] = [];
  const config = readConfig(source, problems);
  if (config) await loadDiscovery(config.upstreams.values());
  const made =
    config && (await make(config, await loadPlugins(config, { time: config.limits.hook_time, signal }, plugins)));
  if (!made || problems.length > 0) throw new ConfigError(source.file, problems);
  return made;
}

type Plugins = Awaited<ReturnType<typeof loadPlugins>>;

/** All that serves requests on one thread. */
export class Worker {
  readonly log: Log & { level?: string };
  readonly memory: SharedMemory;
  readonly registry = new MetricRegistry();
  readonly listener: Listener;
  live: Generation;
  readonly #resources: WorkerResources;
  readonly #givenPlugins: WorkerOptions['plugins'];
  /** Generations that have begun to prepare and are not closed: the live one, the next, and those still draining. */
  readonly #running = new Set<Generation>();
  /** Owns the draining and closing of generations that have been replaced or refused. */
  readonly #retirements = new TaskScope((err) => this.log.error({ err }, 'an old config could not be closed'));
  /** The generation that is on its way to going live. */
  #next: Generation | undefined;
  /** Aborted when `#next` is given up. */
  #attempt = new AbortController();
  /** Each undoes a change that building `#next` made to the worker's long-lived state. */
  #rollbacks: (() => void)[] = [];
  #stopping = false;

  /** Builds a worker without side effects, which is all that `sluice check` does. */
  static build(source: Source, options: WorkerOptions = {}): Promise<Worker> {
    return fromSource(source, (config, plugins) => new Worker(config, plugins, options), options);
  }

  constructor(config: Config, plugins: Plugins, options: WorkerOptions) {
    const { memory = new SharedMemory(), clock = Date, log = createLog(config.log.level) } = options;
    const { registry } = this;
    const lead = !options.memory;
    this.#givenPlugins = options.plugins;
    this.log = log;
    this.memory = memory;
    const warn = throttleLog((facts) => log.warn(facts, 'shared state is out of reach'));
    const onError = (error: unknown) => warn({ cause: error instanceof Error ? error.message : error });
    const fleet = new LiveFleet(config, { memory: memory.block('node', 8), lead, clock, onError });
    const saleClients = new SaleClients({ clock, log, stateDir: config.stateDir, lead, node: fleet.node }, config, () =>
      openGatewayStore(config, { lead, log, clock }),
    );
    this.#resources = { memory, clock, log, fleet, saleClients, registry };
    this.live = new Generation(config, plugins, this.#resources, undefined);
    this.#retirements.open();
    this.listener = new Listener(config, this.live.routes.dispatcher, { memory, metrics: registry, log });
  }

  get config(): Config {
    return this.live.config;
  }

  samples(): Sample[] {
    return [...this.registry.samples(), ...this.live.samples(), ...this.#resources.saleClients.samples()];
  }

  // A config goes live by `prepare`, `start`, `activate` and `commit`, each on all workers before the next.
  // Before `activate`, `abandon` undoes it.

  /** Prepares the config that the worker was built from. */
  prepareFirst(): Promise<void> {
    this.#next = this.live;
    return this.#prepareNext();
  }

  /** Returns the file's config, and the keys in it that need a restart. `blocks` are the lead's. */
  async prepare(source: Source, blocks?: SharedMemory['blocks']): Promise<{ config: Config; needsRestart: string[] }> {
    const { memory, registry, fleet } = this.#resources;
    this.#rollbacks = [memory.checkpoint(), () => registry.discardDrafts()];
    for (const [name, block] of blocks ?? []) memory.blocks.set(name, block);
    const { signal } = this.#attempt;
    let needsRestart: string[] = [];
    const make = (written: Config, plugins: Plugins) => {
      signal.throwIfAborted();
      const usable = applicable(written, this.config);
      needsRestart = usable.needsRestart;
      this.#rollbacks.push(fleet.checkpoint());
      this.#next = registry.draft(() => new Generation(usable.config, plugins, this.#resources, this.live));
      return this.#next;
    };
    const { config } = await fromSource(source, make, { signal, plugins: this.#givenPlugins }).catch((error: Error) => {
      // It may be the old value that is wrong, and not the file.
      if (needsRestart.length > 0) error.message += `\nonly a restart applies the edit of ${needsRestart.join(', ')}`;
      throw error;
    });
    await this.#prepareNext();
    return { config, needsRestart };
  }

  start(): Promise<void> {
    return (this.#next as Generation).start(this.#attempt.signal);
  }

  activate(): Promise<void> {
    return (this.#next as Generation).activate(this.#attempt.signal);
  }

  /** The config is live when this returns. It resolves when the store has had its chance to take the file's sales. */
  commit(): Promise<void> {
    const [old, next] = [this.live, this.#next as Generation];
    this.live = next;
    this.#endAttempt();
    const committing = next.commit();
    if (next === old) return committing;
    this.log.level = next.config.log.level;
    this.listener.adopt(next.config, next.routes.dispatcher);
    this.#retirements.run(() => this.#retire(old));
    return committing;
  }

  abandon(): void {
    const next = this.#next;
    this.#attempt.abort(new LifecycleError('the config was refused'));
    for (const rollBack of this.#rollbacks) rollBack();
    this.#endAttempt();
    if (!next) return;
    this.#retirements.run(async () => {
      await next.refuse();
      // A `start` hook may have had the refused config's sales added.
      if (next !== this.live && !this.#next && !this.#stopping) await this.live.ledger.commit();
      if (this.#running.has(next)) await this.#retire(next);
    });
  }

  /** The gateway is stopping: nothing waits any longer for a config that is on its way, and no other is prepared. */
  interrupt(): void {
    this.#stopping = true;
    this.#attempt.abort(new LifecycleError('the gateway is stopping'));
  }

  /** Once the listener has stopped accepting: finishes what is in flight, settles its claims, and closes everything. */
  async drain(isLast?: Promise<boolean>): Promise<void> {
    const { saleClients, fleet } = this.#resources;
    this.interrupt();
    await this.#next?.refuse();
    this.live.routes.drain();
    const inFlight = () => [...this.#running].reduce((sum, { routes }) => sum + routes.inFlight, 0);
    const quiet = () => this.listener.connections + inFlight() === 0;
    if (!(await until(quiet, this.config.limits.drain_time))) {
      this.log.warn({ requests: inFlight() }, 'limits.drain_time is over; cutting off what is left');
    }
    this.listener.close();
    const running = [...this.#running];
    this.#running.clear();
    await Promise.all(running.map((generation) => generation.disconnect()));
    await until(() => running.every(({ routes }) => routes.inFlight === 0) && saleClients.settled, SETTLE_TIMEOUT_MS);
    const inFlightAtEnd = running.reduce((sum, { routes }) => sum + routes.inFlight, 0);
    await Promise.all([...running.map(({ routes }) => routes.close()), this.#retirements.close()]);
    await Promise.all([saleClients.close(inFlightAtEnd === 0 ? isLast : undefined), fleet.close()]);
  }

  #prepareNext(): Promise<void> {
    const next = this.#next as Generation;
    this.#running.add(next);
    return next.prepare(this.#attempt.signal);
  }

  #endAttempt(): void {
    this.#next = undefined;
    this.#rollbacks = [];
    if (!this.#stopping) this.#attempt = new AbortController();
  }

  /** Its requests end under the config with which they began, however long their own limits let them take. */
  async #retire(generation: Generation): Promise<void> {
    const { routes } = generation;
    routes.drain();
    await until(() => routes.inFlight === 0 || !this.#running.has(generation), Infinity);
    if (!this.#running.delete(generation)) return;
    await routes.close();
    await generation.disconnect();
  }
}

async function until(condition: () => boolean, milliseconds: number): Promise<boolean> {
  const end = performance.now() + milliseconds;
  while (!condition() && performance.now() < end) await sleep(10);
  return condition();
}
