import {
  count,
  definePlugin,
  duration,
  type Outcome,
  ratio,
  refusal,
  type Server,
  type Watcher,
  z,
} from 'sluice-gateway/sdk';
import { Circuit } from './circuit.js';

const schema = z.strictObject({
  failure_ratio: ratio().prefault('50%'),
  min_requests: count(1).default(20),
  window: duration().prefault('10s'),
  open_for: duration().prefault('5s'),
  // Not 500: in many shops, any one client can provoke that at will.
  statuses: z.array(count(400, 599)).default([502, 503, 504]),
});

export default definePlugin({
  name: 'circuit-breaker',
  schema,
  create(options, { id, route, upstream, clock, log, shared }) {
    const open = refusal('circuit_open', { retryAfter: options.open_for / 1000 });
    const circuits = new Map(
      upstream.servers.map((server) => [server, new Circuit(shared(`${id} ${server.origin}`, Circuit.BYTES), options)]),
    );
    const isClosed = (server: Server) => circuits.get(server)?.closed ?? true;

    /** Undefined if the exchange says nothing about the server. */
    const failed = ({ status, fault }: Outcome) =>
      fault === 'upstream' || (status === undefined ? undefined : options.statuses.includes(status));

    const counting: Watcher = {
      onEnd(outcome) {
        const { server } = outcome;
        const failure = failed(outcome);
        if (server && failure !== undefined && circuits.get(server)?.record(failure, clock.now())) {
          log.warn({ route, server: server.origin }, 'circuit opened');
        }
      },
    };

    const probing = (server: Server, circuit: Circuit, probe: number): Watcher => ({
      onEnd(outcome) {
        if (circuit.endProbe(probe, failed(outcome), clock.now())) {
          log.info({ route, server: server.origin }, 'circuit closed');
        }
      },
    });

    return {
      steers: true,
      onRequest(request) {
        if (request.servers.every(isClosed)) return counting;
        for (const server of request.servers) {
          const circuit = circuits.get(server);
          if (!circuit || circuit.closed) break;
          const probe = circuit.takeProbe(clock.now(), upstream.timeout);
          if (probe === undefined) continue;
          request.servers = [server];
          return probing(server, circuit, probe);
        }
        request.servers = request.servers.filter(isClosed);
        return request.servers.length > 0 ? counting : open;
      },
    };
  },
});
