import { AdminServer } from '../admin/server.js';
import type { Monitor } from '../admin/war-room/monitor.js';
import type { Reloader } from './reloader.js';
import type { Threads } from './threads.js';
import type { Worker } from './worker.js';

/** The gateway's admin port, not yet listening, or undefined if the config has none. */
export function createAdminPort(
  worker: Worker,
  threads: Threads,
  reloader: Reloader,
  monitor: Monitor,
  ready: () => boolean,
): AdminServer | undefined {
  const { config, log } = worker;
  if (!config.admin) return undefined;
  return new AdminServer(config.admin, {
    get ledger() {
      return worker.live.ledger;
    },
    log,
    storeAddress: { redis: config.redis, stateDir: config.stateDir, events: undefined },
    monitor,
    ready,
    routes: () => [...(ready() ? reloader.adminRoutes : []), ...worker.live.routes.adminRoutes],
    samples: async () => [...(await threads.samples()), ...worker.samples(), ...reloader.samples()],
  });
}
