// A client that sends each request when it is due, however many are still unanswered.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { inParallel } from '../test/support/wait.js';

const buffer = Buffer.alloc(2 ** 16);

function write(line, request, onAnswer) {
  line.onAnswer = onAnswer;
  line.socket.write(request, 'latin1');
}

/** One request at a time on each connection. Every answer must have a Content-Length. */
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
  async atRate(rate, seconds, send) {
    const began = performance.now();
    const dueAt = (index) => began + (index * 1000) / rate;
    for (let sent = 0; sent < rate * seconds && !this.failure; await sleep(1)) {
      for (const now = performance.now(); sent < rate * seconds && dueAt(sent) <= now; ) send(dueAt(sent++));
    }
  }

  close() {
    for (const { socket } of this.#open) socket.destroy();
  }

  #connect() {
    const line = { answer: '', onAnswer: undefined };
    const callback = (length) => {
      const answer = line.answer + buffer.toString('latin1', 0, length);
      const head = answer.indexOf('\r\n\r\n') + 4;
      const isWhole = head >= 4 && answer.length >= head + Number(/\ncontent-length: (\d+)/i.exec(answer)?.[1]);
      line.answer = isWhole ? '' : answer;
      if (!isWhole) return;
      const { onAnswer } = line;
      line.onAnswer = undefined;
      this.unanswered--;
      if (!this.#keepsAlive) line.socket.destroy();
      else if (this.#nextUnsent < this.#unsent.length) write(line, ...this.#unsent[this.#nextUnsent++]);
      else this.#idle.push(line);
      onAnswer(answer);
    };
    line.socket = connect({ port: this.#port, host: '127.0.0.1', onread: { buffer, callback } });
    line.socket.on('error', (error) => (this.failure ??= error));
    line.socket.on('close', () => {
      this.#open.delete(line);
      if (line.onAnswer || this.#keepsAlive) this.failure ??= new Error('the gateway closed a connection');
    });
    this.#open.add(line);
    return line;
  }
}
