import type { UpstreamConfig } from '../config/config.js';
import type { Call, Forwarder, Receiver } from '../runtime/ports.js';
import type { Request } from '../runtime/request.js';
import type { Log, Server, Upstream } from '../sdk/index.js';
import { Pool } from './pool.js';
import { UpstreamCall } from './upstream-call.js';

/** The way out of one worker. It connects to nothing until a request is forwarded. */
export class Upstreams implements Forwarder {
  readonly byName = new Map<string, Upstream>();
  readonly #pools: Pool[] = [];

  constructor(configs: Iterable<UpstreamConfig>, log: Log) {
    for (const config of configs) {
      const servers = config.servers.map((origin) => new Pool(origin, config, log));
      this.#pools.push(...servers);
      this.byName.set(config.name, { name: config.name, timeout: config.timeout, servers });
    }
  }

  forward(request: Request, server: Server | undefined, receiver: Receiver): Call | undefined {
    return server instanceof Pool ? new UpstreamCall(server, request, receiver) : undefined;
  }

  async close(): Promise<void> {
    await Promise.all(this.#pools.map((pool) => pool.close()));
  }
}
