import { once } from 'node:events';
import { createServer } from 'node:http';

const echoStatus = (seen, response) => response.writeHead(Number(seen.headers['x-status'] ?? 200)).end('shop');

/** Listens on loopback until the test ends, and returns the port. */
export async function listen(t, server, port = 0) {
  const sockets = new Set();
  server.on('connection', (socket) =>
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket))),
  );
  await once(server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/**
 * A shop that keeps every request in `seen`, and has no idea of stock. By default it answers with the status in the
 * request's X-Status. A request with X-Hang is put in `hanging`, for the test to answer or not.
 */
export async function startShop(t, answer = echoStatus) {
  const shop = { seen: [], hanging: [] };
  shop.server = createServer({ keepAliveTimeout: 60_000, maxHeaderSize: 2 ** 17 }, async (request, response) => {
    const body = await request.toArray().then(Buffer.concat, () => undefined);
    if (!body) return;
    const { method, url, headers, rawHeaders } = request;
    const seen = { method, url, headers, rawHeaders, body, user: /sid=([^;]*)/.exec(headers.cookie)?.[1] };
    shop.seen.push(seen);
    if (headers['x-hang']) shop.hanging.push(response);
    else answer(seen, response);
  });
  shop.url = `http://127.0.0.1:${await listen(t, shop.server)}`;
  return shop;
}
