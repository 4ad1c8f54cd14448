// The entry point of every worker but the first.

import { workerData } from 'node:worker_threads';
import { SharedMemory } from '../lib/shared-memory.js';
import { ThreadChannel } from '../lib/thread-channel.js';
import { createLog } from '../telemetry/log.js';
import { catchStrayErrors } from './stray-errors.js';
import { inLockstep, type ThreadData, type WorkerMethods } from './threads.js';
import { WarmUp } from './warm-up/warm-up.js';
import { Worker } from './worker.js';

const { channel: name, source, blocks, workers, barrier } = workerData as ThreadData;
let listening = false;

// The main thread calls none of these before `ready`, by when `worker` exists.
const channel: ThreadChannel<WorkerMethods> = new ThreadChannel<WorkerMethods>(name, {
  ping() {},
  samples: () => worker.samples(),
  async prepare(next) {
    await (next ? worker.prepare(next.source, next.blocks) : worker.prepareFirst());
  },
  start: () => worker.start(),
  activate: () => worker.activate(),
  commit: () => worker.commit(),
  abandon: () => worker.abandon(),
  interrupt() {
    worker.interrupt();
    void warmUp.close();
  },
  warmUp: () => warmUp.start(true),
  listen(fd) {
    listening = true;
    return worker.listener.listen({ fd }, true);
  },
  async stop() {
    if (listening) inLockstep(barrier, workers, () => worker.listener.stopAccepting());
    await Promise.all([worker.drain(), warmUp.close()]);
  },
});

/**
 * A thread that ended would close the shared port under the others, and libuv then aborts with no message.
 * So it reports the error, and blocks until the process exits.
 */
function die(error: unknown): never {
  channel.notify('died', error instanceof Error ? error : new Error(String(error)));
  for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}

catchStrayErrors(createLog('error'), die);
process.on('exit', (code) => die(`a worker exited with code ${code}`));

const worker = await Worker.build(source, { memory: new SharedMemory(blocks) }).catch(die);
const warmUp = new WarmUp(worker);
channel.notify('ready');
