// Holds the fast lane's reading of the shop's answers against the parser that node:http uses.
import { HTTPParser } from 'node:_http_common';
import { deepEqual, ok } from 'node:assert/strict';
import { AnswerRecogniser } from '../dist/src/http/upstream/answer-recogniser.js';
import { mutant } from './mutation.js';

const MAX_HEAD_BYTES = 1024;

const SIZED = 'HTTP/1.1 200 OK\r\nContent-Type: a/b\r\nContent-Length: 5\r\nKeep-Alive: timeout=5\r\n\r\nhello';
const CHUNKED =
  'HTTP/1.1 404 \r\nTransfer-Encoding: chunked\r\nX-Empty:\r\n\r\n2\r\nab\r\n00A\r\n0123456789\r\n0\r\n\r\n';
const SAMPLES = [
  SIZED,
  CHUNKED,
  SIZED + CHUNKED,
  CHUNKED + SIZED,
  'HTTP/1.1 204 No Content\r\nconnection: Upgrade, close\r\nUpgrade: h2\r\n\r\n',
  'HTTP/1.1 304 Not Modified\r\ncontent-length:0\r\nConnection: Keep-Alive\r\n\r\n',
];
const WORDS = [
  ...['\r', '\n', '\r\n', ' ', '\t', ':', ',', ';a=b', '0', '1', 'f', '+', '\0', '\x7f', '\xff', 'chunked', 'close'],
  ...[
    ...['Transfer-Encoding: chunked', 'Transfer-Encoding: gzip', 'Content-Length: 3', 'content-length:0', 'X: y ', '0'],
    ...['Connection: close', 'Connection: upgrade', 'Upgrade: h2c', 'Proxy-Connection: close', 'HTTP/1.1 100 Continue'],
  ].map((line) => `${line}\r\n`),
];

const bytesOf = (text) => Buffer.from(text, 'latin1');

/** What the lane makes of the first answer. `last` is what stopped it, and `rest` what it hands on or leaves unread. */
function recognise(method, pieces) {
  const recogniser = new AnswerRecogniser(MAX_HEAD_BYTES);
  const taken = { head: undefined, body: '' };
  recogniser.expect(method);
  for (const [index, piece] of pieces.entries()) {
    recogniser.push(bytesOf(piece));
    let part = recogniser.next();
    for (; typeof part !== 'string'; part = recogniser.next()) {
      if (Buffer.isBuffer(part)) taken.body += part.toString('latin1');
      else taken.head = part;
    }
    if (part === 'more') continue;
    const later = pieces.slice(index + 1).join('');
    if (part === 'end') return { ...taken, last: part, unread: recogniser.unreadBytes + later.length };
    return { ...taken, last: part, rest: part === 'other' && recogniser.rest.toString('latin1') + later };
  }
  return { ...taken, last: 'more' };
}

const parser = new HTTPParser();
const STOP = new Error('the first answer has ended');

/** The first answer, as node:http's client reads it. */
function parseWithNode(method, text) {
  const found = { body: '', isComplete: false };
  parser.initialize(HTTPParser.RESPONSE, {}, MAX_HEAD_BYTES, HTTPParser.kLenientNone);
  parser[HTTPParser.kOnHeadersComplete] = (_major, _minor, lines, _method, _target, status, _text, _up, keepAlive) => {
    Object.assign(found, { status, lines, keepAlive });
    return method === 'HEAD' || status === 204 || status === 304 ? 1 : 0;
  };
  parser[HTTPParser.kOnBody] = (chunk) => {
    found.body += chunk.toString('latin1');
  };
  parser[HTTPParser.kOnMessageComplete] = () => {
    found.isComplete = true;
    throw STOP;
  };
  try {
    found.hasFailed = parser.execute(bytesOf(text)) instanceof Error;
  } catch (error) {
    if (error !== STOP) throw error;
  }
  return found;
}

export const answers = {
  make: (random) => mutant(random, SAMPLES, WORDS),
  /** Throws on a disagreement. Returns whether the fast lane took a whole answer. */
  check(text, random) {
    const method = random(8) === 0 ? 'HEAD' : 'GET';
    const taken = recognise(method, [text]);
    const { head, body, last, unread, rest } = taken;
    const at = 1 + random(text.length);
    const split = recognise(method, [text.slice(0, at), text.slice(at)]);
    // A head that comes in pieces is handed over whole.
    if (split.head) deepEqual(split, taken, `it matters that the bytes are split at ${at}`);
    else if (text) deepEqual([split.last, split.rest], ['other', text]);
    if (!head) return false;

    const node = parseWithNode(method, text);
    deepEqual([head.status, head.lines], [node.status, node.lines]);
    if (last === 'other') {
      const after = parseWithNode(method, rest);
      deepEqual([body + after.body, after.isComplete], [node.body, node.isComplete], 'the hand-over changes the body');
      return false;
    }
    deepEqual([body, last === 'end', last === 'broken'], [node.body, node.isComplete, node.hasFailed === true]);
    if (last !== 'end') return false;
    const end = text.length - unread;
    ok(parseWithNode(method, text.slice(0, end)).isComplete, 'the answer ends too early');
    ok(!parseWithNode(method, text.slice(0, end - 1)).isComplete, 'the answer ends too late');
    // node:http takes an answer to HEAD that gives no length for the connection's last.
    if (head.isReusable && method !== 'HEAD') ok(node.keepAlive, 'the connection would be used again');
    return true;
  },
};
