import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Address } from '../config/schemas.js';
import type { Source } from '../config/source.js';
import { urlOf } from '../lib/listening-url.js';
import { handlesWork } from '../lib/node-internals.js';
import { createAdminPort } from './admin-port.js';
import { createMonitor } from './monitor.js';
import { type Reload, Reloader } from './reloader.js';
import { rollOut } from './roll-out.js';
import { inLockstep, Threads } from './threads.js';
import { growDescriptorTable, makeResident } from './warm-up/reserve.js';
import { WarmUp } from './warm-up/warm-up.js';
import { findWarnings } from './warnings.js';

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

const NO_HANDLES =
  "this Node's private socket API does not work as expected; the slower public API serves, on one worker";

/** Fails as listening there would, so that a port that is taken is found before the gateway has done anything. */
async function checkFree(address: Address): Promise<void> {
  const server = createServer();
  await once(server.listen(address), 'listening');
  await once(server.close(), 'close');
}

export interface GatewayOptions extends WorkerOptions {
  /** Lets it warm up, if its config does too. Only a gateway that real buyers will use is worth that time. */
  mayWarmUp?: boolean;
}

/** Starts a whole gateway. This thread is its first worker, and also serves the admin port. */
export async function startGateway(source: Source, options: GatewayOptions = {}): Promise<Gateway> {
  const worker = await Worker.build(source, options);
  const { config, log, listener } = worker;
  const threads = new Threads(() => worker.config.limits.hook_time);
  const reloader = new Reloader(source, worker, threads);
  const warmUp = new WarmUp(worker);
  let ready = false;
  const monitor = createMonitor(worker, threads, reloader);
  const admin = createAdminPort(worker, threads, reloader, monitor, () => ready);

  // Threads share the port by its descriptor, which only the private API gives.
  const usesHandles = await handlesWork();
  const workers = usesHandles ? config.workers : 1;
  const barrier = new SharedArrayBuffer(8);
  let listening = false;
  async function stopWorkers(): Promise<void> {
    const others = threads.stop();
    if (listening) inLockstep(barrier, workers, () => listener.stopAccepting());
    const isClean = others.then(
      () => listening,
      () => false,
    );
    await Promise.all([isClean, worker.drain(isClean), warmUp.close()]);
    await admin.close();
    await others;
  }

  const { signal } = options;
  const interrupt = () => void Promise.all([reloader.close(), warmUp.close()]);
  signal?.addEventListener('abort', interrupt);
  try {
    signal?.throwIfAborted();
    await worker.prepareFirst();
    for (const address of [config.admin?.listen, config.listen]) if (address) await checkFree(address);
    if (options.mayWarmUp && config.warmUp) {
      growDescriptorTable(config.limits.connections);
      makeResident(worker.memory);
    }
    const data = { source, blocks: worker.memory.blocks, workers, barrier };
    await threads.start(new URL('./thread-entry.js', import.meta.url), workers - 1, data);
    if (options.mayWarmUp && !signal?.aborted) await Promise.all([warmUp.start(usesHandles), threads.ask('warmUp')]);
    signal?.throwIfAborted();
    await rollOut(worker, threads);
    await admin.listen();
    await listener.listen(config.listen, usesHandles);
    listening = true;
    await threads.ask('listen', listener.descriptor);
  } catch (error) {
    await stopWorkers().catch(() => {});
    throw error;
  } finally {
    signal?.removeEventListener('abort', interrupt);
  }
  ready = true;
  monitor.start(listener.address.port);

  const stopWatching = watchConfig(reloader, worker);
  const url = urlOf(listener.address, config.tls !== undefined);
  const adminUrl = admin.url;
  log.info({ url, admin: adminUrl, workers, ledger: config.redis ? 'redis' : 'embedded' }, 'listening');
  if (!usesHandles) log.warn({ node: process.version }, NO_HANDLES);
  for (const warning of findWarnings(source.file, worker.live)) log.warn({}, warning);

  let stopped: Promise<void> | undefined;
  async function stop(): Promise<void> {
    ready = false;
    log.info({}, 'stopping');
    stopWatching();
    // A load balancer needs time to see that we are not ready.
    await Promise.all([reloader.close(), warmUp.close(), sleep(worker.config.limits.drain_delay ?? 0)]);
    await Promise.all([monitor.stop(), stopWorkers()]);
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
