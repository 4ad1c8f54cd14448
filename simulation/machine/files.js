// The calls of node:fs that the ledger makes, on simulated disks. A descriptor is the file itself.
import { setTimeout as sleep } from 'node:timers/promises';
import { diskOf } from './disk.js';
import { between } from './random.js';

const plain = (path) => path.replace(/\/$/, '');
const fileAt = (path) => diskOf(path).get(path);
const syncing = (disk) => sleep(between(0, disk.syncTime));

export const SYNC_CALLS = {
  existsSync: (path) => diskOf(path).has(plain(path)),
  statSync: (path) => ({ size: fileAt(path).bytes.length }),
  mkdirSync: (path) => diskOf(path).makeFolder(plain(path)),
  readdirSync: (path) => diskOf(path).list(plain(path)),
  readFileSync: (path) => fileAt(path).bytes.toString(),
  rmSync: (path) => diskOf(path).remove(path),
  linkSync: (from, to) => void diskOf(to).link(to, fileAt(from)),
  renameSync(from, to) {
    const [disk, file] = [diskOf(from), fileAt(from)];
    for (const path of [from, to]) disk.remove(path);
    disk.link(to, file);
  },
  writeFileSync(path, text, { flush } = {}) {
    const disk = diskOf(path);
    const file = disk.has(path) ? disk.get(path) : disk.link(path);
    file.bytes = Buffer.from(text);
    if (flush) disk.sync(file);
  },
  openSync(path, flags) {
    if (flags !== 'wx') throw new Error(`the simulated disk cannot open a file with ${flags}`);
    return diskOf(path).link(path);
  },
  writeSync(file, bytes, offset, length, position) {
    file.bytes = Buffer.concat([file.bytes.subarray(0, position), bytes.subarray(offset, offset + length)]);
    return length;
  },
  fdatasyncSync: (file) => file.disk.sync(file),
  /** It covers only what was written before the call. */
  fdatasync(file, done) {
    const { disk, bytes } = file;
    syncing(disk).then(() => done(disk.sync(file, bytes.length > file.synced.length ? bytes : file.synced)));
  },
  closeSync() {},
  async *createReadStream(path, { start }) {
    await sleep(1);
    const bytes = fileAt(path).bytes.subarray(start);
    if (bytes.length > 0) yield bytes;
  },
};

const later =
  (name) =>
  async (...args) => {
    await sleep(1);
    return SYNC_CALLS[`${name}Sync`](...args);
  };

export const PROMISE_CALLS = {
  ...Object.fromEntries(['mkdir', 'readdir', 'readFile', 'rename', 'rm', 'stat'].map((name) => [name, later(name)])),
  async writeFile(path, text, { flush } = {}) {
    await later('writeFile')(path, text);
    const file = fileAt(path);
    if (flush) await syncing(file.disk).then(() => file.disk.sync(file));
  },
  /** Only for syncing a folder. */
  async open(path) {
    const disk = diskOf(path);
    disk.get(plain(path));
    return { sync: () => syncing(disk).then(() => disk.sync()), close: async () => {} };
  },
};
