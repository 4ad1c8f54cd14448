import { METHODS } from 'node:http';
import type { OutgoingHttpHeaders } from 'node:http2';
import type { ReadonlyHeaders, Refusal } from '../../../sdk/index.js';
import { HOST } from '../../header-rules.js';
import { BAD_EXPECT, BAD_HOST, BAD_TARGET, escapeHighBytes, HEAD_TOO_LARGE, MALFORMED } from '../request-rules.js';

/** HTTP/2 allows any token. A shop might read `post` as `POST`, which no route would have matched. */
const KNOWN_METHODS = new Set(METHODS);

// nghttp2 checks most of this too, but how strictly depends on the version of Node.
const PATH = /^\/[!-~\x80-\xff]*$/;
const NAME = /^[a-z\d_!#$%&'*+.^`|~-]+$/;
const BAD_VALUE = /[^\t -~\x80-\xff]|^[\t ]|[\t ]$/;
const LENGTH = /^\d{1,15}$/;
const CONNECTION_SPECIFIC = new Set(['connection', 'keep-alive', 'proxy-connection', 'transfer-encoding', 'upgrade']);

const PADDING = /^[\t ]+|(?<![\t ])[\t ]+$/g;

export interface Http2Head {
  readonly method: string;
  readonly target: string;
  readonly lines: string[];
  /** The declared length of the body. */
  readonly length: number | undefined;
  readonly expectsContinue: boolean;
}

/** A stream's fields (name, value, name, value...) as the head of an HTTP/1.1 request with the same meaning. */
export function readHead(fields: readonly string[], maxBytes: number): Http2Head | Refusal {
  const pseudo = new Map<string, string>();
  const lines = ['host', ''];
  const hosts: string[] = [];
  const cookies: string[] = [];
  let length: number | undefined;
  let expectsContinue = false;
  let size = 0;
  for (let i = 0; i < fields.length; i += 2) {
    const name = fields[i] as string;
    const value = fields[i + 1] as string;
    // Each cookie may have a field of its own, but they reach the shop as one line.
    size += value.length + (name === 'cookie' ? '; '.length : name.length + ': \r\n'.length);
    if (size > maxBytes) return HEAD_TOO_LARGE;
    if (BAD_VALUE.test(value)) return MALFORMED;
    if (name.startsWith(':') && !pseudo.has(name)) pseudo.set(name, value);
    else if (!NAME.test(name) || CONNECTION_SPECIFIC.has(name)) return MALFORMED;
    else if (name === 'host') hosts.push(value);
    else if (name !== 'cookie') lines.push(name, value);
    else if (value !== '') cookies.push(value);

    if (name === 'content-length') {
      if (length !== undefined || !LENGTH.test(value)) return MALFORMED;
      length = Number(value);
    } else if (name === 'expect') {
      if (value.toLowerCase() !== '100-continue') return BAD_EXPECT;
      expectsContinue = true;
    }
  }
  const method = pseudo.get(':method') ?? '';
  const path = pseudo.get(':path') ?? '';
  if (method === 'CONNECT' || !PATH.test(path)) return BAD_TARGET;
  if (!KNOWN_METHODS.has(method) || !/^https?$/i.test(pseudo.get(':scheme') ?? '')) return MALFORMED;
  const host = pseudo.get(':authority') ?? hosts[0] ?? '';
  const agrees = hosts.length <= 1 && hosts.every((other) => other.toLowerCase() === host.toLowerCase());
  if (!agrees || !HOST.test(host)) return BAD_HOST;
  lines[1] = host;
  if (cookies.length > 0) lines.push('cookie', cookies.join('; '));
  return { method, target: escapeHighBytes(path), lines, length, expectsContinue };
}

/** An answer's head for node:http2, which throws on much that an HTTP/1 shop may send. */
export function responseFields(
  status: number,
  { lines }: ReadonlyHeaders,
  length: number | undefined,
): OutgoingHttpHeaders {
  const fields: OutgoingHttpHeaders = Object.create(null);
  const cookies: string[] = [];
  fields[':status'] = status > 599 ? 502 : status;
  for (let i = 0; i < lines.length; i += 2) {
    const name = (lines[i] as string).toLowerCase();
    const value = (lines[i + 1] as string).replace(PADDING, '');
    const earlier = fields[name];
    if (name === 'set-cookie') cookies.push(value);
    // Node refuses a second line of many names, such as X-Content-Type-Options.
    else if (name !== 'http2-settings') fields[name] = earlier && earlier !== value ? `${earlier}, ${value}` : value;
  }
  if (cookies.length > 0) fields['set-cookie'] = cookies;
  if (length !== undefined && status !== 204 && status !== 205 && status !== 304) fields['content-length'] = length;
  return fields;
}
