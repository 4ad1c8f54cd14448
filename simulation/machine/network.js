import { EventEmitter } from 'node:events';
import { between } from './random.js';
import { scheduler } from './scheduler.js';

/** The way between a host and a service. */
export class Link {
  #faults = [];

  /**
   * Until the time `until`, messages in these `directions` (`request`, `reply` or `published`) are held back, or with
   * `loses`, dropped.
   */
  disturb(fault) {
    this.#faults = [...this.#faults.filter(({ until }) => until > scheduler.now), fault];
  }

  /** When a message that is sent now arrives, or if it `isLost`, when the link works again. */
  fate(direction) {
    const faults = this.#faults.filter(
      ({ until, directions }) => until > scheduler.now && directions.includes(direction),
    );
    const clearAt = Math.max(scheduler.now, ...faults.map(({ until }) => until));
    return { at: clearAt + between(0.1, 2), isLost: faults.some(({ loses }) => loses) };
  }
}

/** One direction of a connection. As in TCP, messages keep their order, and nothing follows one that is lost. */
export class Pipe {
  #lastAt = 0;
  #isBroken = false;

  /** `onReset` runs when the link works again after a loss. */
  constructor(link, receiver, onReset) {
    Object.assign(this, { link, receiver, onReset });
  }

  send(direction, onArrival) {
    if (this.#isBroken) return;
    const { at, isLost } = this.link.fate(direction);
    this.#isBroken = isLost;
    this.#lastAt = Math.max(this.#lastAt, at);
    this.receiver.at(this.#lastAt, isLost ? this.onReset : onArrival);
  }
}

const networkError = (code) => Object.assign(new Error(code), { code });

/** As much of `net.Socket` as ioredis and the simulated Redis use. */
class Socket extends EventEmitter {
  connecting = true;
  destroyed = false;
  #idleTimer;

  constructor(process, direction) {
    super();
    Object.assign(this, { process, direction });
    process.cleanups.add(this.end);
  }

  get writable() {
    return !this.destroyed;
  }

  join(peer, link) {
    this.peer = peer;
    this.pipe = new Pipe(link, peer.process, () => {
      for (const socket of [this, peer]) socket.destroy(networkError('ECONNRESET'));
    });
    this.connecting = false;
  }

  write(data) {
    const isPublished = typeof data === 'string' && data.startsWith('*3\r\n$7\r\nmessage');
    if (this.destroyed) return false;
    this.pipe.send(isPublished ? 'published' : this.direction, () => {
      if (!this.peer.destroyed) this.peer.emit('data', Buffer.from(data));
    });
    return true;
  }

  /** What has been written still arrives, however late. */
  destroy(error) {
    if (this.destroyed) return;
    this.destroyed = true;
    this.process.cleanups.delete(this.end);
    this.pipe?.send(this.direction, () => this.peer.destroy());
    this.process.after(0, () => {
      if (error) this.emit('error', error);
      this.emit('close', error !== undefined);
    });
  }

  end = () => this.destroy();

  setTimeout(milliseconds, onTimeout) {
    clearTimeout(this.#idleTimer);
    if (milliseconds > 0) this.#idleTimer = setTimeout(() => this.destroyed || onTimeout(), milliseconds);
  }

  setKeepAlive() {}
  setNoDelay() {}
  resume() {}
}

/** In place of `net.createConnection`. */
export function createConnection({ port }) {
  const { process } = scheduler;
  const link = process.host.links.redis;
  const socket = new Socket(process, 'request');
  process.at(Math.max(link.fate('request').at, link.fate('reply').at), () => {
    if (socket.destroyed) return;
    const server = process.host.resolve(port);
    if (!server) return socket.destroy(networkError('ECONNREFUSED'));
    const accepted = new Socket(server.process, 'reply');
    accepted.join(socket, link);
    socket.join(accepted, link);
    server.accept(accepted);
    socket.emit('connect');
  });
  return socket;
}
