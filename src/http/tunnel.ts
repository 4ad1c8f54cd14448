import { IncomingMessage } from 'node:http';
import { type Duplex, pipeline } from 'node:stream';
import type { Client } from '../runtime/ports.js';
import type { ReadonlyHeaders, Reply } from '../sdk/index.js';
import type { Connection } from './connection.js';
import { headText, lengthLine, partingBytes } from './wire.js';

const asksToUpgrade = new WeakSet<object>();

/**
 * node:http gives up the socket for any Upgrade header. This narrows that to WebSocket handshakes, so that a request
 * which offers another protocol, such as h2c, is served as the plain request that it also is.
 */
export class Message extends IncomingMessage {
  get upgrade(): boolean {
    if (!asksToUpgrade.has(this)) return false;
    const { method, httpVersion, headers } = this;
    const bodiless = !headers['transfer-encoding'] && !Number(headers['content-length'] ?? 0);
    return (
      method === 'CONNECT' ||
      (method === 'GET' && httpVersion === '1.1' && bodiless && headers.upgrade?.toLowerCase() === 'websocket')
    );
  }

  set upgrade(asks: boolean) {
    if (asks) asksToUpgrade.add(this);
    else asksToUpgrade.delete(this);
  }
}

/** Answers a WebSocket handshake. Any answer but 101 ends the connection. */
export class TunnelClient implements Client {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  send(reply: Reply): void {
    this.#connection.close(partingBytes(reply));
  }

  start(status: number, headers: ReadonlyHeaders, length: number | undefined): void {
    this.#connection.socket.write(headText(status, headers, lengthLine(status, length), true), 'latin1');
  }

  write(chunk: Buffer): boolean {
    return this.#connection.socket.write(chunk);
  }

  end(last: Buffer | undefined): void {
    this.#connection.close(last);
  }

  abort(): void {
    this.#connection.socket.destroy();
  }

  tunnel(headers: ReadonlyHeaders, shop: Duplex): void {
    const { socket } = this.#connection;
    this.#connection.enter('tunnel');
    socket.write(
      headText(101, headers, 'Upgrade: websocket\r\n', false).replace(/keep-alive(?=\r\n\r\n$)/, 'Upgrade'),
      'latin1',
    );
    pipeline(socket, shop, socket, () => {
      shop.destroy();
      socket.destroy();
    });
  }
}
