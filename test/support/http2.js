import { once } from 'node:events';
import { connect } from 'node:http2';
import { rawConnection } from './http.js';
import { until } from './wait.js';

/** A stream's whole answer, in the shape that `send` of http.js gives. It rejects if the stream is reset. */
export async function answerOf(stream) {
  const [headers] = await once(stream, 'response');
  const chunks = [];
  await once(
    stream.on('data', (chunk) => chunks.push(chunk)),
    'end',
  );
  const [status, reason, bytes] = [headers[':status'], headers['sluice-reason'], Buffer.concat(chunks)];
  return { status, headers, reason, result: reason ?? status, bytes, text: bytes.toString() };
}

/** One HTTP/2 connection. `open` leaves the request's body to the caller, and `send` takes what http.js's does. */
export async function connectHttp2(t, url, options) {
  const session = connect(url, options).on('error', () => {});
  t.teardown(() => session.destroy());
  await once(session, 'remoteSettings');
  const open = (path, method, headers, endStream = false) =>
    session.request({ ':path': path, ':method': method, ...headers }, { endStream }).on('error', () => {});
  function send(path, { method, headers = {}, body, json, user } = {}) {
    const payload = json === undefined ? body : JSON.stringify(json);
    const { host, 'transfer-encoding': _, ...rest } = headers;
    const fields = {
      ...(host && { ':authority': host }),
      ...(json !== undefined && { 'content-type': 'application/json' }),
      ...(user !== undefined && { cookie: `sid=${user}` }),
      ...rest,
    };
    const stream = open(path, method ?? (payload === undefined ? 'GET' : 'POST'), fields, payload === undefined);
    return answerOf(payload === undefined ? stream : stream.end(payload));
  }
  return { session, open, send };
}

export const FRAME = { data: 0, headers: 1, reset: 3, settings: 4, ping: 6, goAway: 7 };
const [END_STREAM, END_HEADERS] = [1, 4];

function frame(type, flags, id, payload) {
  const head = Buffer.from([0, 0, 0, type, flags, 0, 0, 0, 0]);
  head.writeUIntBE(payload.length, 0, 3);
  head.writeUInt32BE(id, 5);
  return head.toString('latin1') + payload;
}

/** HPACK's plainest form, for strings of up to 126 bytes. */
const literal = (text) => String.fromCharCode(text.length) + text;

/** Frames as text, which can spell what a client library refuses to. `fields` are pairs of a name and a value. */
export const frames = {
  headers: (id, fields, end) =>
    frame(
      FRAME.headers,
      END_HEADERS | (end ? END_STREAM : 0),
      id,
      fields.map(([name, value]) => `\0${literal(name)}${literal(value)}`).join(''),
    ),
  data: (id, text, end) => frame(FRAME.data, end ? END_STREAM : 0, id, text),
  reset: (id, code) => frame(FRAME.reset, 0, id, `\0\0\0${String.fromCharCode(code)}`),
};

export const PREFACE = `PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n${frame(FRAME.settings, 0, 0, '')}`;

function* framesIn(text) {
  const bytes = Buffer.from(text, 'latin1');
  for (let at = 0; at + 9 <= bytes.length; at += 9 + bytes.readUIntBE(at, 3)) {
    const payload = text.slice(at + 9, at + 9 + bytes.readUIntBE(at, 3));
    yield { type: bytes[at + 3], flags: bytes[at + 4], id: bytes.readUInt32BE(at + 5), payload };
  }
}

/** A bare HTTP/2 connection. `outcome` is how a stream ended: `reset`, `closed`, a refusal's reason or the body. */
export async function rawHttp2(t, url) {
  const connection = await rawConnection(t, url);
  connection.write(PREFACE);
  const next = (isWanted) => until(() => [...framesIn(connection.received)].find(isWanted));
  async function outcome(stream) {
    const last = await next(
      ({ type, id, flags }) => type === FRAME.goAway || (id === stream && (type === FRAME.reset || flags & END_STREAM)),
    );
    if (last.type !== FRAME.data) return last.type === FRAME.reset ? 'reset' : 'closed';
    const { payload } = await next(({ type, id }) => id === stream && type === FRAME.data);
    return /"reason":"(\w+)"/.exec(payload)?.[1] ?? payload;
  }
  return { write: connection.write, closed: connection.closed, next, outcome };
}
