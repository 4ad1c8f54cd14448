import type { UpstreamConfig } from '../../../config/config.js';
import type { DiscoverConfig } from '../../../config/discover.js';
import { OutageTracker } from '../../../lib/outage-tracker.js';
import type { Counter, Log } from '../../../sdk/index.js';
import type { PoolContext } from '../pool.js';
import { NameLookup } from './name-lookup.js';
import { addressOf, MAX_SERVERS, type NamedEndpoint, type ServerEndpoint, type ServerTable } from './server-table.js';

interface WatchedName {
  readonly lookup: NameLookup;
  readonly outage: OutageTracker;
  readonly failures: Counter;
  /** What its last successful look-up found. */
  endpoints: readonly ServerEndpoint[];
  timer?: NodeJS.Timeout;
}

/** Keeps one upstream's table up to date with DNS. It runs on the lead worker. */
export class Refresher {
  readonly #upstream: string;
  readonly #config: DiscoverConfig;
  readonly #table: ServerTable;
  readonly #log: Log;
  readonly #onChange: () => void;
  readonly #names: WatchedName[];
  #isStopped = false;

  constructor(
    { name: upstream, servers }: UpstreamConfig,
    config: DiscoverConfig,
    table: ServerTable,
    { log, metrics }: PoolContext,
    onChange: () => void,
  ) {
    this.#upstream = upstream;
    this.#config = config;
    this.#table = table;
    this.#log = log;
    this.#onChange = onChange;
    const listed = table.read();
    this.#names = servers.map((server, index) => {
      const labels = { upstream, server: server.url };
      return {
        lookup: new NameLookup(server, config),
        outage: new OutageTracker({
          onDown: (cause) => log.warn({ ...labels, cause }, 'cannot look up a name; it keeps the servers that it has'),
          onUp: () => log.info(labels, 'a name can be looked up again'),
        }),
        failures: metrics.counter('sluice_discovery_failures_total', 'Look-ups that failed or found nothing.', labels),
        endpoints: listed.filter(({ name }) => name === index),
      };
    });
  }

  /** Resolves when each name has had one look-up, with the error of each that failed. */
  start(): Promise<unknown[]> {
    return Promise.all(this.#names.map((name) => this.#refresh(name)));
  }

  stop(): void {
    this.#isStopped = true;
    for (const { lookup, timer } of this.#names) {
      clearTimeout(timer);
      lookup.cancel();
    }
  }

  async #refresh(name: WatchedName): Promise<unknown> {
    const { min_ttl, max_ttl } = this.#config;
    const { found, error } = await name.lookup.run().then(
      (found) => ({ found, error: undefined }),
      (error: unknown) => ({ found: undefined, error }),
    );
    if (this.#isStopped) return error;
    if (found) {
      name.outage.succeeded();
      name.endpoints = found;
      this.#publish();
    } else {
      name.outage.failed(error);
      name.failures.add(1);
    }
    const ttl = found?.reduce((least, { ttl }) => Math.min(least, ttl), max_ttl) ?? 0;
    name.timer = setTimeout(() => this.#refresh(name), Math.max(min_ttl, ttl)).unref();
    return error;
  }

  /** The list is sorted, so that it does not depend on the order of a resolver's answer. */
  #publish(): void {
    const all = this.#names
      .flatMap(({ endpoints }, name) => endpoints.map((endpoint) => ({ ...endpoint, name })))
      .sort((a, b) => a.priority - b.priority || addressOf(a).localeCompare(addressOf(b)) || b.weight - a.weight);
    const unique = new Map<string, NamedEndpoint>();
    for (const endpoint of all) if (!unique.has(addressOf(endpoint))) unique.set(addressOf(endpoint), endpoint);
    if (!this.#table.write([...unique.values()].slice(0, MAX_SERVERS))) return;
    const facts = { upstream: this.#upstream, servers: [...unique.keys()].slice(0, MAX_SERVERS) };
    this.#log.info(facts, 'the servers have changed');
    if (unique.size > MAX_SERVERS)
      this.#log.warn({ upstream: this.#upstream, found: unique.size }, `only ${MAX_SERVERS} servers are used`);
    this.#onChange();
  }
}
