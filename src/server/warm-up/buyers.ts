import { connect, type Socket } from 'node:net';
import { connect as connectSecurely } from 'node:tls';
import { LOOPBACK } from './loopback-server.js';
import { SKUS, type StandInRoute } from './stand-in-config.js';

const BUYERS_PER_WAVE = 32;
const REQUESTS_PER_BUYER = 3;
const ANSWER_TIMEOUT_MS = 10_000;

/** One request in this many is for a path that no route names, which takes the router's other branch. */
const STRAY_EVERY = 31;

/** Orders take these products in turn. As at a real opening, most are refused. */
const PRODUCTS = [SKUS.scarce, SKUS.ample, SKUS.scarce, SKUS.scarce, SKUS.ample, SKUS.scarce, SKUS.upcoming];

const BROWSER = [
  'Host: shop.example',
  'User-Agent: Mozilla/5.0 (X11; Linux x86_64)',
  'Accept: application/json, text/plain, */*',
  'Accept-Language: en-GB,en;q=0.9',
  'Accept-Encoding: gzip, deflate, br',
  'Referer: https://shop.example/',
].join('\r\n');

/** Made-up buyers, who come in waves. Each connects, sends a few requests one by one, and leaves. */
export class StandInBuyers {
  /** How many answers have had each status. */
  readonly statuses: Record<string, number> = {};
  readonly #routes: readonly StandInRoute[];
  readonly #isSecure: boolean;
  readonly #sockets = new Set<Socket>();
  readonly #buffer = Buffer.alloc(2 ** 14);
  #sent = 0;

  constructor(routes: readonly StandInRoute[], isSecure: boolean) {
    this.#routes = routes;
    this.#isSecure = isSecure;
  }

  async sendWave(port: number): Promise<void> {
    await Promise.all(Array.from({ length: BUYERS_PER_WAVE }, () => this.#visit(port)));
  }

  /** Ends the wave that is under way. */
  leave(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  #visit(port: number): Promise<void> {
    const buffer = this.#buffer;
    let answers = 0;
    const send = () => socket.write(this.#nextRequest(), 'latin1');
    const callback = (length: number) => {
      const text = buffer.toString('latin1', 0, length);
      const status = text.slice(9, 12);
      if (text.startsWith('HTTP/')) this.statuses[status] = (this.statuses[status] ?? 0) + 1;
      // Every answer has a short body, which may come after its head.
      if (text.endsWith('\r\n\r\n')) return true;
      if (++answers < REQUESTS_PER_BUYER) send();
      else socket.destroy();
      return true;
    };
    // With `localAddress` the socket is bound for reuse, so a port that it has used is free for the real listener.
    const options = { port, host: LOOPBACK, localAddress: LOOPBACK, onread: { buffer, callback } };
    // The certificate is the real port's, and so is not for this address.
    const socket: Socket = this.#isSecure
      ? connectSecurely({ ...options, rejectUnauthorized: false }, send)
      : connect(options, send);
    this.#sockets.add(socket);
    socket.setTimeout(ANSWER_TIMEOUT_MS, () => socket.destroy(new Error('a made-up buyer has had no answer')));
    return new Promise((resolve, reject) => {
      socket.on('error', reject).on('close', () => {
        this.#sockets.delete(socket);
        resolve();
      });
    });
  }

  /** The first route gets half of the requests, and all routes share the rest. */
  #nextRequest(): string {
    const count = this.#sent++;
    const { path, takesOrders } = this.#routes[count % 2 ? 0 : (count / 2) % this.#routes.length] as StandInRoute;
    const from = `Cookie: theme=dark; sid=a-made-up-buyer-${count}\r\nX-Forwarded-For: 100.64.0.${count & 255}`;
    // A browser sends `Connection`, and a load balancer does not.
    const lines = `${BROWSER}\r\n${from}${count % 3 ? '' : '\r\nConnection: keep-alive'}`;
    if (count % STRAY_EVERY === 0) return `GET /elsewhere HTTP/1.1\r\n${lines}\r\n\r\n`;
    if (!takesOrders) return `GET ${path}/page?id=${count % 50} HTTP/1.1\r\n${lines}\r\n\r\n`;
    const body = `{"sku":"${PRODUCTS[count % PRODUCTS.length]}","quantity":1}`;
    const framing = `Content-Type: application/json\r\nContent-Length: ${body.length}`;
    return `POST ${path}/orders HTTP/1.1\r\n${lines}\r\n${framing}\r\n\r\n${body}`;
  }
}
