import { dirname } from 'node:path';
import { chance, wholeBetween } from './random.js';

/** No real file can be here, so a call that is not simulated fails and touches nothing. */
export const MOUNT = '/dev/null/';

export const USUAL_SYNC_MS = 3;

const FOLDER = {};
const EMPTY = Buffer.alloc(0);

/** The latest disk of each name. */
const disks = new Map();
export const diskOf = (path) => disks.get(path.slice(MOUNT.length).split('/', 1)[0]);

const failure = (code, path) => Object.assign(new Error(`${code}: ${path}`), { code });

/** A file system that keeps only what was synced through a power cut. As on ext4, any sync saves the names of all files. */
export class Disk {
  /** The longest that a sync takes, in milliseconds. */
  syncTime = USUAL_SYNC_MS;
  /** By path, FOLDER or a file: `{ disk, bytes, synced }`. */
  #names;
  #syncedNames;

  constructor(name) {
    this.root = MOUNT + name;
    this.#names = new Map([[this.root, FOLDER]]);
    this.#syncedNames = new Map(this.#names);
    disks.set(name, this);
  }

  has(path) {
    return this.#names.has(path);
  }

  get(path) {
    if (!this.has(path)) throw failure('ENOENT', path);
    return this.#names.get(path);
  }

  list(folder) {
    this.get(folder);
    const paths = [...this.#names.keys()].filter((path) => path.startsWith(folder) && dirname(path) === folder);
    return paths.map((path) => path.slice(folder.length + 1)).sort();
  }

  /** Returns the first folder that it had to make. */
  makeFolder(path) {
    if (this.has(path)) return undefined;
    const first = this.makeFolder(dirname(path)) ?? path;
    this.#names.set(path, FOLDER);
    return first;
  }

  /** Without `file`, it makes a new one. */
  link(path, file = { disk: this, bytes: EMPTY, synced: EMPTY }) {
    this.get(dirname(path));
    if (this.has(path)) throw failure('EEXIST', path);
    this.#names.set(path, file);
    return file;
  }

  remove(path) {
    for (const name of this.#names.keys()) if (name === path || name.startsWith(`${path}/`)) this.#names.delete(name);
  }

  sync(file, bytes = file?.bytes) {
    if (file) file.synced = bytes;
    this.#syncedNames = new Map(this.#names);
  }

  /** Whether some file under the folder would have this text after a power cut. */
  keeps(folder, text) {
    return [...this.#syncedNames].some(([path, { synced }]) => path.startsWith(folder) && synced?.includes(text));
  }

  /** Of what was written since a file's last sync, nothing is left, or a torn part. */
  cutPower() {
    this.#names = new Map(this.#syncedNames);
    for (const file of this.#names.values()) {
      if (file.bytes === file.synced) continue;
      const torn = file.bytes.subarray(0, wholeBetween(file.synced.length, file.bytes.length));
      file.bytes = file.synced = chance(0.3) ? torn : file.synced;
    }
  }
}
