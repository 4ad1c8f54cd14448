// wrk offers the session of each connection's last handshake. This checks, on the wire, that a server takes it.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { CONNECTIONS, wrk } from './wrk.js';

const MIN_RESUMED_SHARE = 0.99;
const [CHANGE_CIPHER_SPEC, NEW_SESSION_TICKET] = [20, 4];
const RECORD_HEADER_BYTES = 5;
/** In a ServerHello's record, after two headers, the version and the random bytes. */
const SESSION_ID_AT = RECORD_HEADER_BYTES + 4 + 2 + 32;
/** The first byte of each of TLS 1.3's cipher suites. */
const TLS_13 = 0x13;

/** A TLS 1.2 server that resumes a session goes on from its ServerHello without a certificate. */
function isResumed(flight) {
  if (flight[SESSION_ID_AT + 1 + flight[SESSION_ID_AT]] === TLS_13) return false;
  const next = RECORD_HEADER_BYTES + flight.readUInt16BE(3);
  return flight[next] === CHANGE_CIPHER_SPEC || flight[next + RECORD_HEADER_BYTES] === NEW_SESSION_TICKET;
}

/** Relays a second of wrk's load. Returns the share of resumed handshakes, without each connection's first. */
export async function checkResumption(server, work) {
  const hellos = [];
  const relay = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: server.port, host: '127.0.0.1', noDelay: true });
    upstream.once('data', (flight) => hellos.push(isResumed(flight)));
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
