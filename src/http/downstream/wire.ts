import { STATUS_CODES } from 'node:http';
import { isBodiless } from '../../pipeline/transport.js';
import type { ReadonlyHeaders, Reply } from '../../sdk/index.js';

/** A body up to this size is copied behind its head, to leave in one plain write. */
const MAX_INLINE_BODY_BYTES = 4096;

const currentSecond = () => Math.floor(Date.now() / 1000);

/** The head of a response, one character for each byte. Without a length, a body that follows is chunked. */
export function headText(status: number, headers: ReadonlyHeaders, framing: string, close: boolean): string {
  const { lines } = headers;
  let text = `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? 'Unknown'}\r\n`;
  for (let i = 0; i < lines.length; i += 2) text += `${lines[i]}: ${lines[i + 1]}\r\n`;
  if (headers.get('date') === undefined) text += `Date: ${new Date().toUTCString()}\r\n`;
  return `${text}${framing}Connection: ${close ? 'close' : 'keep-alive'}\r\n\r\n`;
}

export const CHUNKED = 'Transfer-Encoding: chunked\r\n';

export const lengthLine = (status: number, length: number | undefined): string =>
  length === undefined || status === 204 || status === 304 ? '' : `Content-Length: ${length}\r\n`;

/** A whole reply, in one or two pieces. */
export interface EncodedReply {
  readonly first: Buffer;
  readonly rest: Buffer | undefined;
  /** The time in its Date header, in Unix seconds. */
  readonly second: number;
}

const keepAliveReplies = new WeakMap<Reply, EncodedReply>();
const lastReplies = new WeakMap<Reply, EncodedReply>();

export function encodeReply(reply: Reply, method: string, close: boolean): EncodedReply {
  const second = currentSecond();
  const encodedReplies = close ? lastReplies : keepAliveReplies;
  const cacheable = method !== 'HEAD';
  const known = cacheable ? encodedReplies.get(reply) : undefined;
  if (known?.second === second) return known;

  const { status, headers, body } = reply;
  const head = Buffer.from(headText(status, headers, lengthLine(status, body.length), close), 'latin1');
  let ready: EncodedReply;
  if (isBodiless(method, status)) ready = { first: head, rest: undefined, second };
  else if (body.length > MAX_INLINE_BODY_BYTES) ready = { first: head, rest: body, second };
  else ready = { first: Buffer.concat([head, body]), rest: undefined, second };
  if (cacheable) encodedReplies.set(reply, ready);
  return ready;
}

/** A reply after which the connection closes. */
export function encodeLastReply(reply: Reply): Buffer {
  const { first, rest } = encodeReply(reply, '', true);
  return rest ? Buffer.concat([first, rest]) : first;
}
