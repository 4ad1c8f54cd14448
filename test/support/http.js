import { once } from 'node:events';
import { Agent, request as httpRequest } from 'node:http';
import { connect } from 'node:net';
import { until } from './wait.js';

const agent = new Agent({ keepAlive: true, timeout: 30_000 });

/** One request, with its path sent exactly as given. `json` is a body; `user` is the cookie `sid`. */
export async function send(base, path, { method, headers = {}, body, json, user, ...rest } = {}) {
  const payload = json === undefined ? body : JSON.stringify(json);
  const request = httpRequest(base, {
    path,
    agent,
    method: method ?? (payload === undefined ? 'GET' : 'POST'),
    headers: {
      ...(json !== undefined && { 'content-type': 'application/json' }),
      ...(user !== undefined && { cookie: `sid=${user}` }),
      ...headers,
    },
    ...rest,
  });
  const [response] = await once(request.on('error', () => {}).end(payload), 'response');
  const bytes = Buffer.concat(await response.toArray());
  return {
    status: response.statusCode,
    headers: response.headers,
    rawHeaders: response.rawHeaders,
    reason: response.headers['sluice-reason'],
    /** The reason if the gateway refused, else the status. */
    result: response.headers['sluice-reason'] ?? response.statusCode,
    claim: response.headers['sluice-claim'],
    bytes,
    text: bytes.toString(),
    get json() {
      return JSON.parse(bytes);
    },
  };
}

/** A bare connection. `received` has one character for each byte. */
export async function rawConnection(t, base) {
  const socket = connect({ port: Number(new URL(base).port), host: '127.0.0.1', noDelay: true });
  t.teardown(() => socket.destroy());
  const connection = {
    socket,
    received: '',
    closed: new Promise((resolve) => socket.on('close', resolve)),
    write: (text) => socket.write(text, 'latin1'),
    waitFor: (pattern) => until(() => pattern.test(connection.received)),
    get statuses() {
      return [...connection.received.matchAll(/HTTP\/1\.1 (\d{3}) /g)].map(([, status]) => Number(status));
    },
  };
  socket.on('error', () => {});
  socket.on('data', (chunk) => {
    connection.received += chunk.toString('latin1');
  });
  await once(socket, 'connect');
  return connection;
}

/** Sends bytes, and returns the connection once the gateway has closed it. */
export async function rawExchange(t, base, text) {
  const connection = await rawConnection(t, base);
  connection.write(text);
  await connection.closed;
  return connection;
}
