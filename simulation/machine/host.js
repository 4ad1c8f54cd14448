import { Disk } from './disk.js';
import { Link } from './network.js';

/** A machine, which outlives the processes on it. */
export class Host {
  /** How far its clock is ahead, in milliseconds. */
  skew = 0;
  links = { redis: new Link(), database: new Link() };

  /** `resolve` gives the server that this host reaches at a port, unless that refuses connections. */
  constructor(name, resolve) {
    this.name = name;
    this.disk = new Disk(name);
    this.resolve = (port) => resolve(this, port);
  }
}
