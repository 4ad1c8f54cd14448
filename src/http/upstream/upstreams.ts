import type { UpstreamConfig } from '../../config/config.js';
import type { Request } from '../../fields/request.js';
import { within } from '../../lib/deadline.js';
import type { SharedMemory } from '../../lib/shared-memory.js';
import type { Forwarder, Receiver, ShopCall } from '../../pipeline/transport.js';
import type { Server, Upstream } from '../../sdk/index.js';
import { HealthCheck } from './health-check.js';
import { Pool, type PoolContext } from './pool.js';
import { RoundRobin } from './round-robin.js';
import { UpstreamCall } from './upstream-call.js';

const PROBE_TIMEOUT_MS = 5000;

interface UpstreamsOptions extends PoolContext {
  readonly memory: SharedMemory;
  /** Only the lead worker runs health checks. */
  readonly lead: boolean;
}

/** One worker's upstream pools. Nothing connects until `start` is called or a request is forwarded. */
export class Upstreams implements Forwarder {
  readonly byName = new Map<string, Upstream>();
  readonly #pools: Pool[] = [];
  readonly #checks: HealthCheck[] = [];
  #started = false;

  constructor(configs: Iterable<UpstreamConfig>, options: UpstreamsOptions) {
    const { log, memory, metrics, lead } = options;
    for (const config of configs) {
      const { name, timeout, health } = config;
      const servers = config.servers.map((server) => {
        const state = health ? memory.block(`health ${name} ${server.url}`, 1) : new SharedArrayBuffer(1);
        return new Pool(server, config, state, options);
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

  /** Starts the health checks, once, however many configs use these upstreams. */
  start(): void {
    if (this.#started) return;
    this.#started = true;
    for (const check of this.#checks) check.run();
  }

  forward(request: Request, server: Server | undefined, receiver: Receiver, timeout: number): ShopCall | undefined {
    return server instanceof Pool ? new UpstreamCall(server, request, receiver, timeout) : undefined;
  }

  /** Asks every server for `/`. Any status shows that it is there. */
  probe(): [name: string, result: Promise<string>][] {
    return this.#pools.map((pool) => {
      const client = pool.newClient();
      const response = within(PROBE_TIMEOUT_MS, client.request({ method: 'HEAD', path: '/' })).finally(() =>
        client.destroy(),
      );
      return [`${pool.upstream} ${pool.origin}`, response.then(({ statusCode }) => `HEAD / gives ${statusCode}`)];
    });
  }

  async close(): Promise<void> {
    await Promise.all([...this.#checks.map((check) => check.stop()), ...this.#pools.map((pool) => pool.close())]);
  }
}
