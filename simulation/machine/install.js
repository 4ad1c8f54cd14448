// Replaces this Node process's clocks, randomness, disks and network by simulated ones, for good.
import crypto from 'node:crypto';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import os from 'node:os';
import timerPromises from 'node:timers/promises';
import { MOUNT } from './disk.js';
import { PROMISE_CALLS, SYNC_CALLS } from './files.js';
import { createConnection } from './network.js';
import { random, wholeBetween } from './random.js';
import { scheduler } from './scheduler.js';
import { TIMER_PROMISES, TIMERS, wallClock } from './timers.js';

const isSimulated = (file) => (typeof file === 'string' ? file.startsWith(MOUNT) : file?.disk !== undefined);

function divertFiles(module, calls) {
  for (const [name, simulated] of Object.entries(calls)) {
    const real = module[name];
    module[name] = (file, ...args) => (isSimulated(file) ? simulated : real)(file, ...args);
  }
}

const randomBytes = (count) => Buffer.from(Array.from({ length: count }, () => wholeBetween(0, 255)));
const randomHex = (count) => randomBytes(count).toString('hex');

export function install() {
  divertFiles(fs, SYNC_CALLS);
  divertFiles(fs.promises, PROMISE_CALLS);
  Object.assign(globalThis, TIMERS);
  Object.assign(timerPromises, TIMER_PROMISES);
  Date.now = wallClock;
  performance.now = () => scheduler.now;
  Math.random = random;
  Object.assign(crypto, {
    randomBytes,
    randomInt: (...range) => wholeBetween(range.at(-2) ?? 0, range.at(-1) - 1),
    randomUUID: () => [4, 2, 2, 2, 6].map(randomHex).join('-'),
  });
  net.createConnection = createConnection;
  os.hostname = () => scheduler.process.host.name;
  syncBuiltinESMExports();
}
