import {
  compileKey,
  count,
  definePlugin,
  duration,
  fieldName,
  type Inbound,
  OptionError,
  oneOrMore,
  Refusal,
  refusal,
  type Step,
  z,
} from 'sluice-gateway/sdk';
import { ClusterPermits } from './cluster.js';
import { Queues } from './queues.js';
import { Semaphores } from './semaphores.js';

/** For all keys of one route on one worker. */
const MAX_WAITING = 10_000;

const schema = z.strictObject({
  max: count(1),
  by: oneOrMore(fieldName()).optional(),
  queue: count(0, MAX_WAITING).default(0),
  max_wait: duration()
    .refine((wait) => wait <= 30_000, 'expected at most 30s')
    .prefault('5s'),
  name: z
    .string()
    .regex(/^[a-z\d][\w-]{0,63}$/i, 'expected up to 64 letters, digits, "-" and "_"')
    .optional(),
  scope: z.enum(['node', 'cluster']).default('node'),
  redis_timeout: duration()
    .refine((time) => time <= 800, 'expected at most 800ms')
    .prefault('250ms'),
  enforce: z.boolean().default(true),
});

/** One of a key's `max` permits, held until the request ends. */
interface Permit {
  onEnd(): void | Promise<void>;
}

type Entered = Permit | Refusal | Promise<Permit | Refusal>;

const KEY_IS_BUSY = refusal('rate_limited', { retryAfter: 1 });
const ROUTE_IS_BUSY = refusal('overloaded', { retryAfter: 1 });

export default definePlugin({
  name: 'concurrency-limit',
  schema,
  create({ max, by = [], queue, max_wait, name, scope, redis_timeout, enforce }, host) {
    const { route, metrics } = host;
    const semaphores = new Semaphores(host.state.shared('semaphores', Semaphores.BYTES));
    const queues = new Queues(semaphores, max, max_wait);
    const key = compileKey(host, by);
    const ip = host.field('ip');
    const limit = `${name ?? host.id} ${by}`;
    const byValue = semaphores.space(limit);
    const byAddress = semaphores.space(`${limit} address`);
    const busy = by.length > 0 ? KEY_IS_BUSY : ROUTE_IS_BUSY;

    const load = host.state.keep(`load ${route}`, () => ({ active: 0, waiting: 0 }));
    for (const state of ['active', 'waiting'] as const) {
      metrics.gauge('sluice_concurrency', 'Requests at a concurrency limit.', { route, state }, () => load[state]);
    }

    function acquired(slot: number): Permit {
      load.active++;
      return {
        onEnd() {
          load.active--;
          semaphores.leave(slot);
          queues.advance(slot);
        },
      };
    }

    // A dry run delays no request: those that would have queued get a permit at once.
    const [permitsEach, ticketsEach] = enforce ? [max, queue] : [max + queue, 0];

    function enterGateway(request: Inbound, value: string | undefined): Entered {
      const space = value === undefined ? byAddress : byValue;
      const tickets = load.waiting < MAX_WAITING ? ticketsEach : 0;
      const entry = semaphores.enter(space, value ?? ip.read(request) ?? '', permitsEach, tickets);
      if (!entry) return busy;
      if (entry.ticket === 0) return acquired(entry.slot);
      load.waiting++;
      return queues.wait(entry, request).then((hasPermit) => {
        load.waiting--;
        return hasPermit ? acquired(entry.slot) : busy;
      });
    }

    /** A request needs a permit of this gateway, and then one of Redis. */
    function clusterEntrance(): typeof enterGateway {
      const redis = host.fleet.redis();
      if (!redis) throw new OptionError('expected a top-level "redis" for this scope', 'scope');
      const cluster = host.state.keep('cluster permits', () => new ClusterPermits(redis, host));
      const rule = { max: permitsEach, queue: ticketsEach, redisTimeout: redis_timeout };

      async function confirm(entered: Entered, shared: string, request: Inbound): Promise<Permit | Refusal> {
        const until = performance.now() + max_wait;
        const local = await entered;
        if (local instanceof Refusal) return local;
        load.active--;
        load.waiting++;
        const release = await cluster.acquire(shared, rule, request, until);
        load.waiting--;
        load.active++;
        const onEnd = () => {
          local.onEnd();
          return release?.();
        };
        if (release) return { onEnd };
        onEnd();
        return busy;
      }

      return (request, value) => {
        const shared = value === undefined ? `${limit} address\n${ip.read(request)}` : `${limit}\n${value}`;
        if (cluster.refuses(shared, rule)) return busy;
        const entered = enterGateway(request, value);
        return entered instanceof Refusal ? entered : confirm(entered, shared, request);
      };
    }

    const enter = scope === 'cluster' ? clusterEntrance() : enterGateway;

    /** A request with several keys needs a permit for each. Taking them in sorted order rules out a deadlock. */
    async function enterAll(request: Inbound, values: readonly (string | undefined)[]): Promise<Permit | Refusal> {
      const taken: Permit[] = [];
      const onEnd = async () => {
        await Promise.all(taken.map((permit) => permit.onEnd()));
      };
      for (const value of values.toSorted()) {
        const entered = await enter(request, value);
        if (entered instanceof Refusal) {
          void onEnd();
          return entered;
        }
        taken.push(entered);
      }
      return { onEnd };
    }

    const spaces = host.state.perConfig('spaces', () => new Map<Step, number>());
    const step: Step = {
      chain: { dryRun: !enforce },
      onRequest(request) {
        const values = key.readAll(request);
        return values.length === 1 ? enter(request, values[0]) : enterAll(request, values);
      },
      // A request that has a permit of this name from its own route would wait for itself.
      screener: (passed) => (passed.some((other) => spaces.get(other) === byValue) ? () => undefined : step.onRequest),
    };
    spaces.set(step, byValue);
    return step;
  },
});
