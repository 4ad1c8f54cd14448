import { crc32 } from 'node:zlib';
import type { Host, Outcome, Server, Watcher } from 'sluice-gateway/sdk';
import { type CallResult, Circuit, type CircuitOptions } from './circuit.js';

export interface CircuitSetOptions extends CircuitOptions {
  statuses: readonly number[];
  slow_after: number;
}

/** The circuits of one chain entry, and the watchers that feed them. A fallback's servers have none. */
export class CircuitSet {
  /** The watcher for every request that is not a probe. */
  readonly counting: Watcher = { onEnd: (outcome) => this.#record(outcome) };
  readonly #options: CircuitSetOptions;
  readonly #host: Host;
  readonly #circuits = new WeakMap<Server, Circuit>();
  /** With `discover`: a circuit for each of the upstream's slots. */
  readonly #slots: SharedArrayBuffer | undefined;

  constructor(options: CircuitSetOptions, host: Host) {
    const { id, route, shop, clock, fleet, metrics } = host;
    this.#options = options;
    this.#host = host;
    const { servers, discovered } = shop.upstream;
    this.#slots = discovered && host.state.shared(`${id} slots`, discovered.slots * Circuit.BYTES);
    const stateOf = (server: Server) => (this.isClosed(server) ? 0 : this.openFor(server, clock.now()) > 0 ? 2 : 1);
    for (const server of servers) {
      if (!discovered)
        this.#circuits.set(server, new Circuit(host.state.shared(`${id} ${server.origin}`, Circuit.BYTES), options));
      // A name with `discover` has the state of its best server.
      const members = () => discovered?.current().filter(({ found }) => found?.origin === server.origin) ?? [server];
      // Gauges are summed over workers, so only one reports.
      const state = () => (fleet.lead && members().length > 0 ? Math.min(...members().map(stateOf)) : 0);
      metrics.gauge('sluice_circuit_state', '0 closed, 1 half-open, 2 open.', { route, server: server.origin }, state);
    }
  }

  readonly isClosed = (server: Server): boolean => this.#circuitOf(server)?.closed ?? true;

  openFor(server: Server, now: number): number {
    return this.#circuitOf(server)?.openFor(now) ?? 0;
  }

  /** Returns the probe's watcher, if the server's circuit takes a probe now. */
  probe(server: Server, now: number): Watcher | undefined {
    const circuit = this.#circuitOf(server);
    const probe = circuit?.takeProbe(now);
    if (!circuit || probe === undefined) return undefined;
    return {
      onEnd: (outcome) => {
        this.#record(outcome);
        const change = circuit.endProbe(probe, this.#resultAt(server, outcome), this.#host.clock.now());
        if (change) this.#log(server, change);
      },
    };
  }

  #circuitOf(server: Server): Circuit | undefined {
    const known = this.#circuits.get(server);
    if (known || !this.#slots || !server.found || server.upstream !== this.#host.shop.upstream.name) return known;
    const circuit = new Circuit(this.#slots, this.#options, server.found.slot * Circuit.BYTES);
    this.#circuits.set(server, circuit.assignTo(crc32(server.origin)));
    return circuit;
  }

  #record(outcome: Outcome): void {
    if (!outcome.server) return;
    for (const server of [...(outcome.unreached ?? []), outcome.server]) {
      const result = this.#resultAt(server, outcome);
      if (result && this.#circuitOf(server)?.record(result, this.#host.clock.now())) this.#log(server, 'opened');
    }
  }

  /** Undefined if the exchange says nothing about that server. */
  #resultAt(server: Server, { server: last, unreached, status, fault, latency = 0 }: Outcome): CallResult | undefined {
    if (server !== last) return unreached?.includes(server) ? 'failed' : undefined;
    if (fault === 'upstream') return 'failed';
    if (status === undefined) return undefined;
    if (this.#options.statuses.includes(status)) return 'failed';
    return latency >= this.#options.slow_after ? 'slow' : 'good';
  }

  #log({ origin }: Server, change: 'opened' | 'closed'): void {
    const { log, route } = this.#host;
    log[change === 'opened' ? 'warn' : 'info']({ route, server: origin }, `circuit ${change}`);
  }
}
