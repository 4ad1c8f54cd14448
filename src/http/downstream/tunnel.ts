import type { Duplex } from 'node:stream';
import type { Client } from '../../pipeline/transport.js';
import type { ReadonlyHeaders, Reply } from '../../sdk/index.js';
import { type Connection, LINGER_MS } from './connection.js';
import { encodeLastReply, headText, lengthLine } from './wire.js';

/** Answers a WebSocket handshake. Any answer but 101 ends the connection. */
export class TunnelClient implements Client {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  send(reply: Reply): void {
    this.#connection.close(encodeLastReply(reply));
  }

  start(status: number, headers: ReadonlyHeaders, length: number | undefined): void {
    this.#connection.stream.write(headText(status, headers, lengthLine(status, length), true), 'latin1');
  }

  write(chunk: Buffer): boolean {
    return this.#connection.stream.write(chunk);
  }

  end(last: Buffer | undefined): void {
    this.#connection.close(last);
  }

  abort(): void {
    this.#connection.stream.destroy();
  }

  tunnel(headers: ReadonlyHeaders, shop: Duplex): void {
    const socket = this.#connection.stream;
    this.#connection.enter('tunnel');
    socket.write(
      headText(101, headers, 'Upgrade: websocket\r\n', false).replace(/keep-alive(?=\r\n\r\n$)/, 'Upgrade'),
      'latin1',
    );
    pump(socket, shop);
    pump(shop, socket);
    shop.on('close', () => this.#connection.close());
    socket.on('close', () => shop.destroyed || setTimeout(() => shop.destroy(), LINGER_MS).unref());
  }
}

/** Like `pipe`, but it waits for any write that the kernel has not taken, so that small pieces cannot pile up. */
function pump(from: Duplex, to: Duplex): void {
  const resume = () => from.resume();
  const end = () => to.end();
  from.on('end', end).on('close', end);
  from.on('data', (piece: Buffer) => {
    if (!to.writable) return;
    to.write(piece, resume);
    if (to.writableLength > 0) from.pause();
  });
  from.resume();
}
