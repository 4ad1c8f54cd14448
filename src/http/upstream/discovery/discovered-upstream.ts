import type { UpstreamConfig } from '../../../config/config.js';
import type { DiscoverConfig } from '../../../config/discover.js';
import type { Server, Upstream } from '../../../sdk/index.js';
import { HealthCheck } from '../health-check.js';
import { Pool, type PoolContext, type UpstreamsOptions } from '../pool.js';
import { RoundRobin } from '../round-robin.js';
import { Refresher } from './refresher.js';
import { addressOf, isServiceName, type ListedEndpoint, ServerTable, SLOTS } from './server-table.js';

/** One worker's view of an upstream with `discover`: a pool for each server in the table. */
export class DiscoveredUpstream implements Upstream {
  readonly name: string;
  readonly timeout: number;
  /** One for each configured name. It connects to the name's first address, and fails while there is none. */
  readonly servers: readonly Pool[];
  readonly discovered = { slots: SLOTS, current: () => this.#sync() };
  /** Upstreams with the same key share their table, so the list outlives a reload that keeps the names. */
  readonly key: string;
  readonly #config: UpstreamConfig;
  readonly #discover: DiscoverConfig;
  readonly #context: PoolContext;
  readonly #table: ServerTable;
  /** By their entry in the table. */
  #pools = new Map<string, Pool>();
  readonly #draining = new Set<Pool>();
  readonly #checks = new Map<Pool, HealthCheck>();
  #current: readonly Pool[];
  /** One for each priority, the preferred first. */
  #roundRobins: RoundRobin[];
  #version = 0;
  #refresher: Refresher | undefined;
  #firstLookups: Promise<unknown[]> | undefined;
  #state: 'new' | 'checking' | 'closed' = 'new';

  constructor(config: UpstreamConfig, discover: DiscoverConfig, options: UpstreamsOptions) {
    const { name, timeout, servers, health } = config;
    const { memory, metrics, lead } = options;
    this.name = name;
    this.timeout = timeout;
    this.#config = config;
    this.#discover = discover;
    this.#context = options;
    this.key = `discovered ${name} ${servers.map(({ url }) => url)}`;
    this.#table = new ServerTable(memory.block(this.key, ServerTable.BYTES));
    this.servers = servers.map((server, index) => {
      const members = () => this.#sync().filter(({ found }) => found?.origin === server.url);
      const isHealthy = () => members().some(({ healthy }) => healthy);
      const labels = { upstream: name, server: server.url };
      if (lead) metrics.gauge('sluice_discovered_servers', 'Servers that a name has.', labels, () => members().length);
      if (lead && health)
        metrics.gauge('sluice_server_healthy', 'Whether a server passes its checks.', labels, () => +isHealthy());
      const locate = () => this.#firstEndpointOf(index, lead);
      return new Pool(server, config, new Uint8Array(1), options, { url: siteOf(server.url), locate, isHealthy });
    });
    this.#current = this.servers;
    this.#roundRobins = [new RoundRobin(this.servers)];
  }

  inTurn(): () => readonly Server[] {
    let known: RoundRobin[] | undefined;
    let cursors: (() => readonly Server[])[] = [];
    return () => {
      this.#sync();
      if (known !== this.#roundRobins) {
        known = this.#roundRobins;
        cursors = known.map((roundRobin) => roundRobin.cursor());
      }
      return cursors.length === 1 && cursors[0] ? cursors[0]() : cursors.flatMap((next) => next());
    };
  }

  /** Begins the look-ups, once. Resolves when each name has had its first, with the error of each that failed. */
  lookUp(): Promise<unknown[]> {
    if (this.#state === 'closed') return Promise.resolve([]);
    this.#refresher ??= new Refresher(this.#config, this.#discover, this.#table, this.#context, () => this.#sync());
    this.#firstLookups ??= this.#refresher.start();
    return this.#firstLookups;
  }

  /** The same, but without any list that these names had in a config before the live one. */
  lookUpAfresh(): Promise<unknown[]> {
    if (!this.#refresher) this.#table.write([]);
    return this.lookUp();
  }

  /** A later config has taken over, while this one finishes its requests. */
  stopLookingUp(): void {
    this.#refresher?.stop();
  }

  startChecks(): void {
    this.#state = 'checking';
    this.#sync();
    this.#updateChecks();
  }

  async close(): Promise<void> {
    this.#state = 'closed';
    this.stopLookingUp();
    const pools = [...this.servers, ...this.#pools.values(), ...this.#draining];
    await Promise.all([
      ...[...this.#checks.values()].map((check) => check.stop()),
      ...pools.map((pool) => pool.close()),
    ]);
  }

  /** A command such as `sluice probe` sends requests without having started the look-ups. */
  async #firstEndpointOf(index: number, lead: boolean): Promise<ListedEndpoint> {
    if (lead) await this.lookUp();
    const endpoint = this.#table.read().find(({ name }) => name === index);
    if (!endpoint) throw new Error('no address has been found for this name');
    return endpoint;
  }

  #sync(): readonly Pool[] {
    const { version } = this.#table;
    if (version === this.#version || this.#state === 'closed') return this.#current;
    this.#version = version;
    const before = this.#pools;
    this.#pools = new Map(
      this.#table.read().map((endpoint) => {
        const key = JSON.stringify(endpoint);
        return [key, before.get(key) ?? this.#newPool(endpoint)];
      }),
    );
    for (const pool of this.#draining) if (pool.isEmpty) this.#draining.delete(pool);
    for (const [key, pool] of before) {
      if (this.#pools.has(key)) continue;
      pool.drain();
      this.#draining.add(pool);
    }
    const current = this.#pools.size > 0 ? [...this.#pools.values()] : this.servers;
    this.#current = current;
    this.#roundRobins = [...new Set(current.map(({ found }) => found?.priority))].map(
      (priority) => new RoundRobin(current.filter(({ found }) => found?.priority === priority)),
    );
    this.#updateChecks();
    return current;
  }

  #newPool(endpoint: ListedEndpoint): Pool {
    const { name, priority, slot, weight } = endpoint;
    const { origin, metrics } = this.servers[name] as Pool;
    const address = addressOf(endpoint);
    const server = { url: `${new URL(origin).protocol}//${address}`, address, weight };
    const health = this.#config.health ? this.#table.healthOf(slot) : new Uint8Array(1);
    const naming = { url: siteOf(origin), locate: async () => endpoint, metrics, found: { origin, priority, slot } };
    return new Pool(server, this.#config, health, this.#context, naming);
  }

  #updateChecks(): void {
    const { health } = this.#config;
    if (!health || this.#state !== 'checking') return;
    for (const [pool, check] of this.#checks) {
      if (this.#current.includes(pool)) continue;
      void check.stop();
      this.#checks.delete(pool);
    }
    for (const pool of this.#pools.values()) {
      if (this.#checks.has(pool)) continue;
      const check = new HealthCheck(pool, health, this.#context.log);
      this.#checks.set(pool, check);
      void check.run();
    }
  }
}

/** The name for `Host` and TLS: without a last dot, and without an SRV name's service and protocol. */
function siteOf(origin: string): URL {
  const url = new URL(origin);
  const name = url.hostname.replace(/\.$/, '');
  url.hostname = isServiceName(name) ? name.replace(/^(?:_[^.]*\.)+/, '') : name;
  return url;
}
