// Sending each request when it is due, however many are still unanswered.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { inParallel } from '../test/support/wait.js';

const buffer = Buffer.alloc(2 ** 16);

/** A socket that gives `onAnswer` each whole answer as text. One comes at a time, and has a Content-Length. */
export function connectForAnswers(port, onAnswer) {
  let text = '';
  /** Of the whole answer, once its head has come. */
  let size;
  function callback(length) {
    text += buffer.toString('latin1', 0, length);
    size ??= sizeOf(text);
    if (size === undefined || text.length < size) return;
    const answer = text;
    [text, size] = ['', undefined];
    onAnswer(answer);
  }
  return connect({ port, host: '127.0.0.1', noDelay: true, onread: { buffer, callback } });
}

function sizeOf(text) {
  const headEnd = text.indexOf('\r\n\r\n');
  return headEnd < 0 ? undefined : headEnd + 4 + Number(/\ncontent-length: (\d+)/i.exec(text)[1]);
}

/** Calls `send(dueAt, index)` `total` times, at `rate` a second. While `maySend` is false, what is due waits. */
export async function atRate({ rate, total, maySend = () => true, hasFailed = () => false }, send) {
  const began = performance.now();
  const dueAt = (index) => began + (index * 1000) / rate;
  for (let sent = 0; sent < total && !hasFailed(); await sleep(1)) {
    for (const now = performance.now(); sent < total && dueAt(sent) <= now && maySend(); sent++)
      send(dueAt(sent), sent);
  }
}

function write(line, request, onAnswer) {
  line.onAnswer = onAnswer;
  line.socket.write(request, 'latin1');
}

/** One request at a time on each connection. */
export class OpenLoopClient {
  unanswered = 0;
  failure;
  #port;
  #keepsAlive;
  #idle = [];
  #open = new Set();
  /** Requests that are due while every connection is busy, from `#nextUnsent` on. */
  #unsent = [];
  #nextUnsent = 0;

  /** With `keepsAlive`, it uses the connections of `openIdle`. Without, it opens one for each request. */
  constructor(port, keepsAlive) {
    this.#port = port;
    this.#keepsAlive = keepsAlive;
  }

  async openIdle(count) {
    await inParallel(count, 16, async () => {
      const line = this.#connect();
      await once(line.socket, 'connect');
      this.#idle.push(line);
    });
  }

  /** `onAnswer` gets the whole answer as text. */
  send(request, onAnswer) {
    this.unanswered++;
    if (!this.#keepsAlive) write(this.#connect(), request.replace('\r\n', '\r\nConnection: close\r\n'), onAnswer);
    else if (this.#idle.length > 0) write(this.#idle.pop(), request, onAnswer);
    else this.#unsent.push([request, onAnswer]);
  }

  /** Calls `send` at `rate` a second, with the time at which that call was due. */
  atRate(rate, seconds, send) {
    return atRate({ rate, total: rate * seconds, hasFailed: () => this.failure }, send);
  }

  close() {
    for (const { socket } of this.#open) socket.destroy();
  }

  #connect() {
    const line = { onAnswer: undefined };
    line.socket = connectForAnswers(this.#port, (answer) => {
      const { onAnswer } = line;
      line.onAnswer = undefined;
      this.unanswered--;
      if (!this.#keepsAlive) line.socket.destroy();
      else if (this.#nextUnsent < this.#unsent.length) write(line, ...this.#unsent[this.#nextUnsent++]);
      else this.#idle.push(line);
      onAnswer(answer);
    });
    line.socket.on('error', (error) => (this.failure ??= error));
    line.socket.on('close', () => {
      this.#open.delete(line);
      if (line.onAnswer || this.#keepsAlive) this.failure ??= new Error('the gateway closed a connection');
    });
    this.#open.add(line);
    return line;
  }
}
