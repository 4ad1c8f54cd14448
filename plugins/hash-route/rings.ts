import type { Server, Upstream } from 'sluice-gateway/sdk';
import { Ring } from './ring.js';

/** An upstream's rings, one for each priority. They follow the servers that it discovers. */
export class UpstreamRings {
  readonly #upstream: Upstream;
  #servers: readonly Server[] = [];
  #rings: Ring<Server>[] = [];

  constructor(upstream: Upstream) {
    this.#upstream = upstream;
    this.#update();
  }

  order(key: string | Buffer): readonly Server[] {
    this.#update();
    const rings = this.#rings;
    return rings.length === 1 && rings[0] ? rings[0].order(key) : rings.flatMap((ring) => ring.order(key));
  }

  #update(): void {
    const servers = this.#upstream.discovered?.current() ?? this.#upstream.servers;
    if (servers === this.#servers) return;
    this.#servers = servers;
    this.#rings = [...new Set(servers.map(({ found }) => found?.priority))].map(
      (priority) => new Ring(servers.filter(({ found }) => found?.priority === priority)),
    );
  }
}
