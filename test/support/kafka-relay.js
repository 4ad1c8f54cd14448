// librdkafka's mock has no TLS, no SASL and no missing topics, and it cannot come back on its ports. A relay in front
// of each of its brokers adds those.
import { createHash, createHmac, pbkdf2Sync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';

const [PRODUCE, METADATA, FIND_COORDINATOR, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE] = [0, 3, 10, 17, 18, 36];
const [UNKNOWN_TOPIC, UNSUPPORTED_MECHANISM, AUTHENTICATION_FAILED] = [3, 33, 58];

const int = (bytes) => (value) => {
  const buffer = Buffer.alloc(bytes);
  buffer.writeIntBE(value, 0, bytes);
  return buffer;
};
const [int16, int32] = [int(2), int(4)];
const join = (...parts) => Buffer.concat(parts);
const string = (text) => join(int16(Buffer.byteLength(text)), Buffer.from(text));
const sized = (bytes) => join(int32(bytes.length), bytes);

function onFrames(socket, onFrame) {
  let unread = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    unread = join(unread, chunk);
    while (unread.length >= 4 && unread.length >= 4 + unread.readUInt32BE()) {
      const end = 4 + unread.readUInt32BE();
      onFrame(unread.subarray(4, end));
      unread = unread.subarray(end);
    }
    // As Kafka does with a size that no request has, such as the first bytes of TLS.
    if (unread.length >= 4 && unread.readUInt32BE() > 100 * 2 ** 20) socket.destroy();
  });
}

/** The server's side of PLAIN (RFC 4616) or SCRAM (RFC 5802). It yields answers, and returns the last if they match. */
function* authenticate({ mechanism, username, password }, first) {
  if (mechanism === 'plain') return first.endsWith(`\0${username}\0${password}`) ? '' : undefined;
  const hash = mechanism.replace('scram-sha-', 'sha');
  const hmac = (key, text) => createHmac(hash, key).update(text).digest();
  const [bare, user, nonce] = /n=([^,]*),r=([^,]*)$/.exec(first);
  const salt = randomBytes(16);
  const challenge = `r=${nonce}server,s=${salt.toString('base64')},i=4096`;
  const [final, proof] = (yield challenge).split(',p=');
  const salted = pbkdf2Sync(password, salt, 4096, hash === 'sha256' ? 32 : 64, hash);
  const [clientKey, signed] = [hmac(salted, 'Client Key'), [bare, challenge, final].join()];
  const signature = hmac(createHash(hash).update(clientKey).digest(), signed);
  const matches = user === username && clientKey.map((byte, at) => byte ^ signature[at]).toString('base64') === proof;
  return matches ? `v=${hmac(hmac(salted, 'Server Key'), signed).toString('base64')}` : undefined;
}

/** Returns a function that takes each request, and says whether it is for the broker. */
function saslGuard(client, sasl) {
  let isAuthenticated = !sasl;
  let exchange;
  return (request) => {
    const key = request.readInt16BE();
    const body = request.subarray(10 + request.readInt16BE(8));
    const answer = (...parts) => client.write(sized(join(request.subarray(4, 8), ...parts)));
    if (isAuthenticated || key === API_VERSIONS) return true;
    if (key === SASL_HANDSHAKE) {
      const name = sasl.mechanism.toUpperCase();
      answer(int16(body.equals(string(name)) ? 0 : UNSUPPORTED_MECHANISM), int32(1), string(name));
    } else if (key === SASL_AUTHENTICATE) {
      const text = body.subarray(4).toString();
      exchange ??= authenticate(sasl, text);
      const { value, done } = exchange.next(text);
      isAuthenticated = done && value !== undefined;
      const error = value === undefined ? [int16(AUTHENTICATION_FAILED), string('Invalid')] : [int16(0), int16(-1)];
      answer(...error, sized(Buffer.from(value ?? '')));
    } else client.destroy();
    return false;
  };
}

/** Adds SaslHandshake 0 to 1, and SaslAuthenticate 0, to an ApiVersions response. */
function withSasl(response) {
  const added = [SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0].map(int16);
  return join(response.subarray(0, 6), int32(response.readInt32BE(6) + 2), ...added, response.subarray(10));
}

/** `ports` maps each port of the mock to that of its relay. `cluster` is read anew for each message. */
export function kafkaRelay(mockPort, ports, cluster) {
  const { tls, sasl } = cluster;
  const sockets = new Set();

  function rewrite(key, response) {
    if (key === API_VERSIONS && sasl && response.readInt16BE(4) === 0) return withSasl(response);
    if (key !== METADATA && key !== FIND_COORDINATOR) return response;
    for (const [from, to] of ports) {
      const at = response.indexOf(join(string('127.0.0.1'), int32(from)));
      if (at >= 0) response.writeInt32BE(cluster.advertisedPort ?? to, at + 11);
    }
    for (const topic of cluster.missingTopics) {
      const at = response.indexOf(join(int16(0), string(topic)));
      if (at >= 0) response.writeInt16BE(UNKNOWN_TOPIC, at);
    }
    return response;
  }

  function relay(client) {
    cluster.clients.push(client);
    const broker = connect({ host: '127.0.0.1', port: mockPort, noDelay: true });
    for (const [socket, other] of [
      [client, broker],
      [broker, client],
    ]) {
      sockets.add(socket);
      socket.on('error', () => {}).on('close', () => sockets.delete(socket) && other.destroy());
    }
    const [keys, isForBroker] = [new Map(), saslGuard(client, sasl)];
    onFrames(client, (request) => {
      if (!isForBroker(request)) return;
      keys.set(request.readInt32BE(4), request.readInt16BE());
      if (request.readInt16BE() === PRODUCE) cluster.onProduce?.(request);
      const forward = () => broker.write(sized(request));
      if (cluster.held) cluster.held.push(forward);
      else forward();
    });
    onFrames(broker, (response) => {
      const key = keys.get(response.readInt32BE());
      keys.delete(response.readInt32BE());
      if (key !== PRODUCE || !cluster.losesAcks) client.write(sized(rewrite(key, response)));
    });
  }

  const clients = tls?.ca && { ca: readFileSync(tls.ca), requestCert: true };
  const server = tls
    ? createTlsServer({ cert: readFileSync(tls.cert), key: readFileSync(tls.key), ...clients, noDelay: true }, relay)
    : createServer({ noDelay: true }, relay);
  return {
    start: () => once(server.listen(ports.get(mockPort), '127.0.0.1'), 'listening'),
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
