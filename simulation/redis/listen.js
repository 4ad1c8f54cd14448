import { once } from 'node:events';
import { createServer } from 'node:net';
import { Redis } from 'ioredis';
import { RedisServer } from './server.js';

/** The simulated Redis on a real loopback port and in real time, for the tests that a real Redis must pass. */
export async function startSimulatedRedis(t) {
  const server = new RedisServer();
  const listener = createServer({ noDelay: true }, (socket) => server.accept(socket)).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const url = `redis://127.0.0.1:${listener.address().port}`;
  const connection = new Redis(url, { protocol: 2 });
  t.teardown(() => {
    connection.disconnect();
    server.restart();
    listener.close();
  });
  return { url, call: (...command) => connection.call(...command) };
}
