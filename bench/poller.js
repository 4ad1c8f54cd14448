import { connect } from 'node:net';

/**
 * Sends polls down pipelined connections. An ordinary client spends more on a poll than the gateway does, and would
 * make a crowd late by itself. It reads only what the gateway answers to a poll: ASCII, with a Content-Length.
 */
export class Poller {
  /** Milliseconds that the slowest answer took. */
  slowest = 0;
  #lines;
  #turn = 0;

  constructor(url, connections) {
    const { hostname, port } = new URL(url);
    this.#lines = Array.from({ length: connections }, () => {
      const line = { socket: connect({ host: hostname, port, noDelay: true }), asked: [], unread: '' };
      line.socket.setEncoding('latin1').on('data', (text) => this.#read(line, text));
      return line;
    });
  }

  /** Resolves to the answer's JSON. `headers` is lines that end in CRLF. */
  post(path, headers) {
    const { socket, asked } = this.#lines[this.#turn++ % this.#lines.length];
    if (!socket.writableCorked) {
      socket.cork();
      setImmediate(() => socket.uncork());
    }
    socket.write(`POST ${path} HTTP/1.1\r\nHost: shop\r\nContent-Length: 0\r\n${headers}\r\n`);
    return new Promise((resolve) => asked.push({ resolve, at: Date.now() }));
  }

  close() {
    for (const { socket } of this.#lines) socket.destroy();
  }

  #read(line, text) {
    line.unread += text;
    for (;;) {
      const start = line.unread.indexOf('\r\n\r\n') + 4;
      if (start < 4) return;
      const end = start + Number(/content-length: (\d+)/i.exec(line.unread)[1]);
      if (end > line.unread.length) return;
      const { resolve, at } = line.asked.shift();
      this.slowest = Math.max(this.slowest, Date.now() - at);
      resolve(JSON.parse(line.unread.slice(start, end)));
      line.unread = line.unread.slice(end);
    }
  }
}
