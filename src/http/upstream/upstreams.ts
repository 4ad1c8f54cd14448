import type { UpstreamConfig } from '../../config/config.js';
import type { Request } from '../../fields/request.js';
import { within } from '../../lib/deadline.js';
import type { Forwarder, Receiver, ShopCall } from '../../pipeline/transport.js';
import type { Server, Upstream } from '../../sdk/index.js';
import type { DiscoveredUpstream } from './discovery/discovered-upstream.js';
import { HealthCheck } from './health-check.js';
import { Pool, type UpstreamsOptions } from './pool.js';
import { RoundRobin } from './round-robin.js';
import { UpstreamCall } from './upstream-call.js';

const PROBE_TIMEOUT_MS = 5000;

type Probe = [name: string, result: Promise<string>];

let discovery: typeof import('./discovery/discovered-upstream.js') | undefined;

/** Loads the code for `discover`, if one of these upstreams has it. Call it before making their `Upstreams`. */
export async function loadDiscovery(configs: Iterable<UpstreamConfig>): Promise<void> {
  if ([...configs].some(({ discover }) => discover)) discovery = await import('./discovery/discovered-upstream.js');
}

/** One worker's upstream pools. Nothing connects until `start` is called or a request is forwarded. */
export class Upstreams implements Forwarder {
  readonly byName = new Map<string, Upstream>();
  readonly #pools: Pool[] = [];
  readonly #checks: HealthCheck[] = [];
  readonly #discovered: DiscoveredUpstream[] = [];
  readonly #lead: boolean;
  #started = false;

  constructor(configs: Iterable<UpstreamConfig>, options: UpstreamsOptions) {
    const { log, memory, metrics, lead } = options;
    this.#lead = lead;
    for (const config of configs) {
      const { name, timeout, health, discover } = config;
      if (discover) {
        if (!discovery) throw new Error('loadDiscovery has not been called');
        const upstream = new discovery.DiscoveredUpstream(config, discover, options);
        this.#discovered.push(upstream);
        this.byName.set(name, upstream);
        continue;
      }
      const servers = config.servers.map((server) => {
        const state = health ? memory.block(`health ${name} ${server.url}`, 1) : new SharedArrayBuffer(1);
        return new Pool(server, config, new Uint8Array(state), options);
      });
      const roundRobin = new RoundRobin(servers);
      this.#pools.push(...servers);
      this.byName.set(name, { name, timeout, servers, inTurn: () => roundRobin.cursor() });
      if (!health || !lead) continue;
      for (const pool of servers) {
        this.#checks.push(new HealthCheck(pool, health, log));
        const labels = { upstream: name, server: pool.origin };
        metrics.gauge('sluice_server_healthy', 'Whether a server passes its checks.', labels, () => +pool.healthy);
      }
    }
  }

  /**
   * Makes the first look-ups, and never rejects. A list that is shared with the upstreams to be `replaced` is in use,
   * so it is left alone until `start`: this config may yet be refused.
   */
  async discover(replaced: Upstreams | undefined): Promise<void> {
    if (!this.#lead) return;
    const inUse = new Set(replaced ? replaced.#discovered.map(({ key }) => key) : []);
    await Promise.all(this.#discovered.filter(({ key }) => !inUse.has(key)).map((upstream) => upstream.lookUpAfresh()));
  }

  /** Leaves the look-ups to the upstreams of a later config. */
  stopDiscovering(): void {
    for (const upstream of this.#discovered) upstream.stopLookingUp();
  }

  /** Starts the health checks and the remaining look-ups, once, however many configs use these upstreams. */
  start(): void {
    if (this.#started) return;
    this.#started = true;
    for (const check of this.#checks) check.run();
    for (const upstream of this.#lead ? this.#discovered : []) {
      void upstream.lookUp();
      upstream.startChecks();
    }
  }

  forward(request: Request, server: Server | undefined, receiver: Receiver, timeout: number): ShopCall | undefined {
    return server instanceof Pool ? new UpstreamCall(server, request, receiver, timeout) : undefined;
  }

  /** Asks every server for `/`. Any status shows that it is there. Names with `discover` are looked up first. */
  async probe(): Promise<Probe[]> {
    const errors = await Promise.all(this.#discovered.map((upstream) => upstream.lookUp()));
    const found = this.#discovered.flatMap((upstream, index) => probeNames(upstream, errors[index] ?? []));
    return [...this.#pools.map(probeServer), ...found];
  }

  async close(): Promise<void> {
    await Promise.all([
      ...this.#checks.map((check) => check.stop()),
      ...[...this.#pools, ...this.#discovered].map((each) => each.close()),
    ]);
  }
}

function probeServer(pool: Pool): Probe {
  const client = pool.newClient();
  const response = within(PROBE_TIMEOUT_MS, client.request({ method: 'HEAD', path: '/' })).finally(() =>
    client.destroy(),
  );
  return [`${pool.upstream} ${pool.origin}`, response.then(({ statusCode }) => `HEAD / gives ${statusCode}`)];
}

function probeNames({ name, servers, discovered }: DiscoveredUpstream, errors: unknown[]): Probe[] {
  return servers.flatMap(({ origin }, index): Probe[] => {
    const pools = discovered.current().filter(({ found }) => found?.origin === origin);
    const addresses = `DNS gives ${pools.map(({ address }) => address).join(', ')}`;
    const result = errors[index] ? Promise.reject(errors[index]) : Promise.resolve(addresses);
    return [[`${name} ${origin}`, result], ...pools.map(probeServer)];
  });
}
