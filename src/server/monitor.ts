import { Monitor } from '../admin/war-room/monitor.js';
import type { Reloader } from './reloader.js';
import type { Threads } from './threads.js';
import type { Worker } from './worker.js';

/** It measures nothing unless somebody can look: on this gateway's admin port, or on another's, through Redis. */
export function createMonitor(worker: Worker, threads: Threads, reloader: Reloader): Monitor {
  const { admin, redis } = worker.config;
  return new Monitor({
    redis,
    hasAdminPort: admin !== undefined,
    get ledger() {
      return worker.live.ledger;
    },
    get upstreams() {
      return worker.live.upstreamPools.upstreams.byName.values();
    },
    samples: async () => [...(await threads.samples()), ...worker.samples(), ...reloader.samples()],
  });
}
