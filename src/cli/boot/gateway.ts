import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { AdminServer } from '../../admin/server.js';
import type { Source } from '../../config/source.js';
import { inLockstep, Threads } from '../../runtime/threads.js';
import { findWarnings } from '../../runtime/warnings.js';
import { type Reload, Reloader } from './reloader.js';
import type { ThreadData } from './thread.js';
import { watchConfig } from './watch.js';
import { Worker, type WorkerOptions } from './worker.js';

export interface Gateway {
  readonly url: string;
  readonly adminUrl: string | undefined;
  /** Rejects if a worker dies. */
  readonly death: Promise<never>;
  reload(): Promise<Reload>;
  stop(): Promise<void>;
}

const urlOf = ({ address, family, port }: AddressInfo, scheme = 'http') =>
  `${scheme}://${family === 'IPv6' ? `[${address}]` : address}:${port}`;

/** Starts a whole gateway. This thread is its first worker, and also serves the admin port. */
export async function startGateway(source: Source, options: WorkerOptions = {}): Promise<Gateway> {
  const worker = await Worker.build(source, options);
  const { config, log, listener } = worker;
  const threads = new Threads();
  const reloader = new Reloader(source, worker, threads);
  let ready = false;
  const admin =
    config.admin &&
    new AdminServer(config.admin, {
      get ledger() {
        return worker.live.ledger;
      },
      log,
      ready: () => ready,
      routes: () => [...(ready ? reloader.adminRoutes : []), ...worker.live.dispatcher.adminRoutes],
      samples: async () => [...(await threads.samples()), ...worker.samples(), ...reloader.samples()],
    });

  try {
    await worker.open();
    await admin?.listen();
    await listener.listen(config.listen);
  } catch (error) {
    await Promise.all([admin?.close(), worker.drain()]);
    throw error;
  }
  const { workers } = config;
  const barrier = new SharedArrayBuffer(8);
  const data: ThreadData = { source, blocks: worker.memory.blocks, descriptor: listener.descriptor, workers, barrier };
  await threads.start(new URL('./thread.js', import.meta.url), workers - 1, data);
  ready = true;

  const stopWatching = watchConfig(reloader, worker);
  const url = urlOf(listener.address, config.tls ? 'https' : 'http');
  const adminUrl = admin && urlOf(admin.address);
  log.info({ url, admin: adminUrl, workers, ledger: config.redis ? 'redis' : 'embedded' }, 'listening');
  for (const warning of findWarnings(source.file, worker.live)) log.warn({}, warning);

  let stopped: Promise<void> | undefined;
  async function stop(): Promise<void> {
    ready = false;
    log.info({}, 'stopping');
    stopWatching();
    // A load balancer needs time to see that we are not ready.
    await Promise.all([reloader.close(), sleep(worker.config.limits.drain_delay ?? 0)]);
    const others = threads.stop();
    inLockstep(barrier, workers, () => listener.stopAccepting());
    await Promise.all([others, worker.drain()]);
    await admin?.close();
    log.info({}, 'stopped');
  }
  return {
    url,
    adminUrl,
    death: threads.death,
    reload: () => reloader.reload('signal'),
    stop: () => (stopped ??= stop()),
  };
}
