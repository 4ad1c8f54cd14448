import type { Socket } from 'node:net';
import { ByteBuffer } from '../../../lib/byte-buffer.js';
import { throttleLog } from '../../../lib/throttle.js';
import type { Counter, Log, Metrics } from '../../../sdk/index.js';
import { parseProxyHeader } from './header.js';

/** A proxy sends its header at once. The specification asks for at least 3 s, to cover a lost packet. */
const HEADER_TIMEOUT_MS = 5000;

const ignore = () => {};

/** Holds trusted proxies' connections until their PROXY headers have come. */
export class ProxyHeaderReader {
  readonly #waiting = new Set<Socket>();
  readonly #errors: Counter;
  readonly #warn: (facts: object) => void;

  constructor(metrics: Metrics, log: Log) {
    const help = 'Connections from trusted proxies that were closed for lack of a valid PROXY header.';
    this.#errors = metrics.counter('sluice_proxy_protocol_errors_total', help, {});
    this.#warn = throttleLog((facts) => log.warn(facts, 'a trusted proxy sent no valid PROXY header'));
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** `onClient` gets the client's address, or else the proxy's own. The bytes after the header are left in the socket. */
  read(socket: Socket, proxy: string, onClient: (address: string) => void): void {
    const received = new ByteBuffer();
    const stop = () => {
      clearTimeout(timer);
      this.#waiting.delete(socket);
      socket.off('readable', onReadable).off('close', stop);
    };
    const refuse = () => {
      stop();
      socket.destroy();
      this.#errors.add(1);
      this.#warn({ proxy });
    };
    const onReadable = () => {
      const bytes: Buffer | null = socket.read();
      if (!bytes) return;
      received.add(bytes);
      const header = parseProxyHeader(received.peek());
      if (header === 'invalid') {
        refuse();
      } else if (header !== 'more') {
        stop();
        socket.unshift(received.take().subarray(header.size));
        onClient(header.source ?? proxy);
      }
    };
    const timer = setTimeout(refuse, HEADER_TIMEOUT_MS);
    this.#waiting.add(socket);
    socket.on('error', ignore).on('close', stop).on('readable', onReadable);
  }

  close(): void {
    for (const socket of this.#waiting) socket.destroy();
  }
}
