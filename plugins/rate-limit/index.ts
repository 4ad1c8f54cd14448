import { definePlugin, type Key, OptionError, refusal, type Step } from 'sluice-gateway/sdk';
import { adminRoutes } from './admin.js';
import { afterPass } from './after-pass.js';
import { ClientBans } from './client-bans.js';
import { ClusterLimits } from './cluster.js';
import { Limit } from './limit.js';
import { nameLimits } from './names.js';
import { schema } from './options.js';
import { nameOf } from './subject.js';
import { WorkerState } from './worker-state.js';

const BANNED = refusal('blocked');

export default definePlugin({
  name: 'rate-limit',
  schema,
  create({ limits: written, headers, redis_timeout, enforce }, host) {
    const { clock } = host;
    const state = host.state.keep('worker state', () => new WorkerState(host));
    const { bans } = state;
    const keys = host.state.perConfig('keys', () => new Map<string, Key>());
    for (const route of adminRoutes(host, state, keys)) host.gateway.admin(route);
    const clientBans = host.state.perConfig('client bans', () => new ClientBans(bans));

    let cluster: ClusterLimits | undefined;
    let paces = false;
    const limits = nameLimits(written, host).map(({ options, name }, index) => {
      const limit = new Limit(options, { name, path: ['limits', index], enforced: enforce }, host, state);
      if (options.by) keys.set(nameOf(options.by), limit.key);
      if (options.by && enforce) clientBans.add(options.by, limit.key);
      paces ||= enforce && options.algorithm === 'leaky-bucket';
      if (limit.clustered) {
        const redis = host.fleet.redis();
        if (!redis) throw new OptionError('expected a top-level "redis" for this scope', 'limits', index, 'scope');
        cluster = host.state.perConfig(
          `cluster ${redis_timeout}`,
          () => new ClusterLimits(redis, redis_timeout, state.counters, host),
        );
      }
      return limit;
    });
    const addsHeader = enforce && headers === 'always';

    function handlerFor(limits: readonly Limit[]): Step['onRequest'] {
      const pass =
        cluster || paces || addsHeader ? afterPass(limits, state, { cluster, paces, addsHeader }) : undefined;
      return (request) => {
        if (bans.any) for (const limit of limits) if (limit.isBanned(request)) return BANNED;
        const now = clock.now();
        for (let index = 0; index < limits.length; index++) {
          const refused = (limits[index] as Limit).take(request, now);
          if (!refused) continue;
          for (let earlier = 0; earlier < index; earlier++) {
            const limit = limits[earlier] as Limit;
            for (const charge of limit.charges) limit.giveBack(charge);
          }
          return refused;
        }
        return pass?.();
      };
    }

    const limitsByStep = host.state.perConfig('limits by step', () => new Map<Step, readonly Limit[]>());
    let unwatch: (() => void) | undefined;
    const step: Step = {
      chain: { dryRun: !enforce, screens: true },
      bans: clientBans,
      activate() {
        unwatch = bans.watch();
      },
      close() {
        unwatch?.();
        unwatch = undefined;
      },
      onRequest: handlerFor(limits),
      screener(passed) {
        const counted = passed.flatMap((other) => limitsByStep.get(other) ?? []).map(({ name }) => name);
        return handlerFor(limits.filter(({ name, readsRouteFields }) => !readsRouteFields && !counted.includes(name)));
      },
    };
    limitsByStep.set(step, limits);
    return step;
  },
});
