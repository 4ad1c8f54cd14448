/** Thrown for what the simulated Redis lacks, so that no new command or option can pass for having worked. */
export const unsupported = (what) =>
  new Error(`the simulated Redis does not have ${what}; add it in simulation/redis/`);

/** Takes `name` and the `count` words after it out of a command's options, and returns those words if it was there. */
export function takeOption(options, name, count = 0) {
  const at = options.findIndex((word) => word.toUpperCase() === name);
  return at < 0 ? undefined : options.splice(at, count + 1).slice(1);
}

export function refuseOthers(options) {
  if (options.length > 0) throw unsupported(`the option ${options[0]}`);
}

export const pairsOf = (words) => words.flatMap((word, index) => (index % 2 ? [] : [[word, words[index + 1]]]));

/** A server's keys. A string is a string, a hash or a sorted set is a Map, and a stream is a plain object. */
export class Keyspace {
  values = new Map();
  expiries = new Map();

  constructor(now) {
    this.now = now;
  }

  get(key) {
    if (this.expiries.get(key) <= this.now()) this.delete(key);
    return this.values.get(key);
  }

  delete(key) {
    this.expiries.delete(key);
    return this.values.delete(key);
  }

  /** A hash or a sorted set, for reading. */
  map(key) {
    return this.get(key) ?? new Map();
  }

  /** The same, for writing. One that `change` leaves empty is removed. */
  update(key, change) {
    const map = this.map(key);
    const reply = change(map);
    if (map.size > 0) this.values.set(key, map);
    else this.delete(key);
    return reply;
  }

  snapshot() {
    return structuredClone({ values: this.values, expiries: this.expiries });
  }

  /** Without a snapshot, it leaves nothing. */
  restore(snapshot = { values: new Map(), expiries: new Map() }) {
    Object.assign(this, structuredClone(snapshot));
  }
}
