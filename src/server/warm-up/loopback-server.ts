import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';

export const LOOPBACK = '127.0.0.1';

const MAX_CONNECTIONS = 512;

export interface LoopbackServer {
  readonly port: number;
  /** Also cuts its connections. */
  close(): void;
}

/** Listens on a free port. `serve` returns what takes a connection's bytes. If that fails, the connection is cut. */
export async function serveOnLoopback(serve: (socket: Socket) => (text: string) => unknown): Promise<LoopbackServer> {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (socket) => {
    const onText = serve(socket);
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    // A reset leaves no port in TIME_WAIT, where it could keep the real gateway from listening.
    socket.on('end', () => socket.resetAndDestroy());
    socket.on('data', (chunk: Buffer) => {
      try {
        onText(chunk.toString('latin1'));
      } catch {
        socket.destroy();
      }
    });
  });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen(0, LOOPBACK), 'listening');
  server.on('error', () => {});
  return {
    port: (server.address() as AddressInfo).port,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
