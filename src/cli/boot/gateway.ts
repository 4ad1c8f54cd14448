import type { AddressInfo } from 'node:net';
import { AdminServer } from '../../admin/server.js';
import type { Source } from '../../config/source.js';
import { inLockstep, Threads } from '../../runtime/threads.js';
import type { ThreadData } from './thread.js';
import { Worker, type WorkerOptions } from './worker.js';

export interface Gateway {
  readonly url: string;
  readonly adminUrl: string | undefined;
  /** Rejects if a worker dies. */
  readonly death: Promise<never>;
  stop(): Promise<void>;
}

const urlOf = ({ address, family, port }: AddressInfo) =>
  `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`;

/** Starts a whole gateway. This thread is its first worker, and also serves the admin port. */
export async function startGateway(source: Source, options: WorkerOptions = {}): Promise<Gateway> {
  const worker = await Worker.build(source, options);
  const { config, log, ledger, listener } = worker;
  const threads = new Threads();
  let ready = false;
  const admin =
    config.admin &&
    new AdminServer(config.admin, {
      ledger,
      log,
      ready: () => ready,
      routes: () => worker.adminRoutes,
      samples: async () => [...(await threads.samples()), ...worker.meters.samples()],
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

  const url = urlOf(listener.address);
  const adminUrl = admin && urlOf(admin.address);
  log.info({ url, admin: adminUrl, workers, ledger: config.redis ? 'redis' : 'embedded' }, 'listening');

  let stopped: Promise<void> | undefined;
  async function stop(): Promise<void> {
    ready = false;
    log.info({}, 'stopping');
    const others = threads.stop();
    inLockstep(barrier, workers, () => listener.stopAccepting());
    await Promise.all([others, worker.drain()]);
    await admin?.close();
    log.info({}, 'stopped');
  }
  return { url, adminUrl, death: threads.death, stop: () => (stopped ??= stop()) };
}
