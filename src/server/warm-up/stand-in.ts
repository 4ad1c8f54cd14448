import { randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Log } from '../../sdk/index.js';
import type { Generation } from '../generation.js';
import { fromSource, Worker } from '../worker.js';
import { StandInBuyers } from './buyers.js';
import { LOOPBACK, type LoopbackServer } from './loopback-server.js';
import { standInConfig, standInRoutes } from './stand-in-config.js';
import { startStubRedis } from './stub-redis.js';
import { startStubShop } from './stub-shop.js';

const NO_LOG: Log = { debug() {}, info() {}, warn() {}, error() {} };

export interface StandInOptions {
  /** The result of `handlesWork()`. */
  readonly usesHandles: boolean;
  /** Cuts it short. */
  readonly signal: AbortSignal;
  /** Called after each wave of buyers. */
  wantsMore(): Promise<boolean> | boolean;
}

/**
 * Runs a throwaway gateway on this thread, with made-up buyers, and returns how many answers had each status.
 * It shares its code with the real one, and nothing else: it has its own memory, metrics, folder, ledger and shop.
 */
export async function runStandIn(real: Generation, options: StandInOptions): Promise<Record<string, number>> {
  const { signal } = options;
  if (signal.aborted) return {};
  const { tls } = real.config;
  const secret = randomBytes(12).toString('hex');
  const routes = standInRoutes(real.routes.routes, secret);
  const buyers = new StandInBuyers(routes, tls !== undefined);
  const folder = await mkdtemp(join(tmpdir(), 'sluice-warm-up-'));
  let shop: LoopbackServer | undefined;
  let redis: LoopbackServer | undefined;
  let worker: Worker | undefined;
  const leave = () => buyers.leave();
  signal.addEventListener('abort', leave);
  try {
    shop = await startStubShop();
    redis = real.config.redis && (await startStubRedis(secret));
    const text = standInConfig(real.config, routes, {
      shop: `http://${LOOPBACK}:${shop.port}`,
      redis: redis && `redis://:${secret}@${LOOPBACK}:${redis.port}`,
    });
    worker = await fromSource(
      { file: join(folder, 'gateway.yaml'), text, environment: {} },
      (config, plugins) => new Worker(Object.assign(config, { tls }), plugins, { log: NO_LOG }),
    );
    await serve(worker, options.usesHandles);
    while (!signal.aborted) {
      await buyers.sendWave(worker.listener.address.port);
      if (!(await options.wantsMore())) break;
    }
    return buyers.statuses;
  } finally {
    signal.removeEventListener('abort', leave);
    leave();
    try {
      worker?.listener.stopAccepting();
      await worker?.drain();
    } finally {
      shop?.close();
      redis?.close();
      await rm(folder, { recursive: true, force: true });
    }
  }
}

async function serve(worker: Worker, usesHandles: boolean): Promise<void> {
  await worker.prepareFirst();
  await worker.start();
  await worker.activate();
  await worker.commit();
  await worker.listener.listen(worker.config.listen, usesHandles);
}
