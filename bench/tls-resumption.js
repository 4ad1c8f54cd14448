// wrk offers the session of each connection's last handshake. This checks, on the wire, that a server takes it.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { CONNECTIONS, wrk } from './wrk.js';

const MIN_RESUMED_SHARE = 0.99;
const PRE_SHARED_KEY = 41;
/** In a ServerHello's record, after two headers, the version and the random bytes. */
const SESSION_ID_AT = 5 + 4 + 2 + 32;

/** A TLS 1.3 server that resumes a session says so with an extension of its ServerHello (RFC 8446, 4.2.11). */
function isResumed(hello) {
  // The extensions' length follows the session's id, the cipher and the compression method.
  const lengthAt = SESSION_ID_AT + 1 + hello[SESSION_ID_AT] + 3;
  const end = lengthAt + 2 + hello.readUInt16BE(lengthAt);
  for (let at = lengthAt + 2; at < end; at += 4 + hello.readUInt16BE(at + 2)) {
    if (hello.readUInt16BE(at) === PRE_SHARED_KEY) return true;
  }
  return false;
}

/** Relays a second of wrk's load. Returns the share of resumed handshakes, without each connection's first. */
export async function checkResumption(server, work) {
  const hellos = [];
  const relay = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: server.port, host: '127.0.0.1', noDelay: true });
    upstream.once('data', (hello) => hellos.push(isResumed(hello)));
    client.on('error', () => upstream.destroy()).pipe(upstream);
    upstream.on('error', () => client.destroy()).pipe(client);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  // Few buyers, since wrk takes long to prepare many.
  await wrk({ url: `https://127.0.0.1:${relay.address().port}` }, { ...work, buyers: 1000 }, 1);
  relay.close();
  const share = hellos.filter(Boolean).length / (hellos.length - CONNECTIONS);
  if (share >= MIN_RESUMED_SHARE) return Math.min(1, share);
  throw new Error(`only ${hellos.filter(Boolean).length} of ${hellos.length} handshakes were resumed`);
}
