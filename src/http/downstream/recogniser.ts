import { Buffer } from 'node:buffer';
import { byLength, isNamed } from '../../sdk/headers.js';
import { HOST } from '../header-rules.js';

/** A request that is plainly valid, and whole. */
export interface RecognisedRequest {
  method: string;
  target: string;
  /** Name, value, name, value... */
  lines: string[];
  body: Buffer | undefined;
  close: boolean;
}

export interface RecogniserLimits {
  headSize: number;
  bodySize: number;
}

const REQUEST_LINE = /^(?:GET|POST|HEAD|PUT|PATCH|DELETE|OPTIONS) \/[!-~]* HTTP\/1\.1\r\n/;
const HEAD = new RegExp(`${REQUEST_LINE.source}(?:[\\w!#$%&'*+.^\`|~-]+:[\\t -~\\x80-\\xff]*\\r\\n)+\\r\\n`, 'y');
const NEVER_IN_A_HEAD = /[^\t\r\n -~\x80-\xff]|[^\r]\n|\r[^\n]/;
const LENGTH = /^\d{1,7}$/;

/** A request with any of the last four is not plain. Looking a name up by its length spares lower-casing it. */
const NAMES = ['host', 'content-length', 'connection', 'transfer-encoding', 'expect', 'upgrade', 'proxy-connection'];
const NAMES_BY_LENGTH = byLength(NAMES);

/** V8 keeps a joined string as a tree of its pieces, at 32 bytes or more for each. After so many, it is copied into one. */
const MAX_JOINS = 512;

/**
 * Picks plainly valid HTTP/1.1 requests out of a connection's bytes. It judges nothing else: whatever it takes,
 * node:http takes too, as the same request with the same end, and all the rest is left for node:http to decide.
 */
export class Recogniser {
  readonly #limits: RecogniserLimits;
  /** What is not yet taken, with one character for each byte. */
  unread = '';
  /** How much of `unread` is known not to end the head, so that no byte is searched twice. */
  #searched = 0;
  #joins = 0;
  /** A head that is waiting for its body. */
  #head: Head | undefined;

  constructor(limits: RecogniserLimits) {
    this.#limits = limits;
  }

  push(text: string): void {
    if (this.unread === '') {
      this.unread = text;
      return;
    }
    this.unread += text;
    if (++this.#joins % MAX_JOINS === 0) this.unread = Buffer.from(this.unread, 'latin1').toString('latin1');
  }

  /** The next request; `'more'` if it is not all here yet; `'other'` if it is not for this lane. */
  next(): RecognisedRequest | 'more' | 'other' {
    const head = this.#head ?? this.#readHead();
    if (typeof head === 'string') return head;
    const end = head.size + head.bodySize;
    if (end > this.unread.length) {
      this.#head = head;
      return 'more';
    }
    if (head.bodySize > 0) head.body = Buffer.from(this.unread.slice(head.size, end), 'latin1');
    this.#head = undefined;
    this.#searched = 0;
    this.unread = this.unread.slice(end);
    return head;
  }

  #readHead(): Head | 'more' | 'other' {
    const text = this.unread;
    if (text === '') return 'more';
    const from = Math.max(0, this.#searched - 3);
    // A head nearly always comes whole, and then one pass both finds its end and checks it.
    if (from > 0 && !text.includes('\r\n\r\n', from)) return this.#mayBecomeHead(from) ? 'more' : 'other';
    HEAD.lastIndex = 0;
    if (!HEAD.test(text)) return !text.includes('\r\n\r\n', from) && this.#mayBecomeHead(from) ? 'more' : 'other';
    const size = HEAD.lastIndex;
    return (size <= this.#limits.headSize && parseHead(text, size, this.#limits.bodySize)) || 'other';
  }

  /** Gives up early on what can never be taken, so that its sender is not kept waiting for an answer. */
  #mayBecomeHead(from: number): boolean {
    const text = this.unread;
    const fresh = text.slice(from);
    if (text.length > this.#limits.headSize || NEVER_IN_A_HEAD.test(fresh)) return false;
    const lineEnd = fresh.includes('\n') ? text.indexOf('\n') : -1;
    this.#searched = text.length;
    return lineEnd < from || REQUEST_LINE.test(text);
  }
}

interface Head extends RecognisedRequest {
  size: number;
  bodySize: number;
}

const isBlank = (code: number) => code === 0x20 || code === 0x09;

/** `text` begins with a head of `size` bytes that `HEAD` has passed. */
function parseHead(text: string, size: number, maxBodyBytes: number): Head | undefined {
  const methodEnd = text.indexOf(' ');
  const targetEnd = text.indexOf(' ', methodEnd + 1);
  const lines: string[] = [];
  let hosts = 0;
  let bodySize: number | undefined;
  let connection: string | undefined;

  for (let at = targetEnd + ' HTTP/1.1\r\n'.length; at < size - 2; ) {
    const colon = text.indexOf(':', at);
    const lineEnd = text.indexOf('\r', colon);
    let from = colon + 1;
    let to = lineEnd;
    while (isBlank(text.charCodeAt(from))) from++;
    while (to > from && isBlank(text.charCodeAt(to - 1))) to--;
    const name = text.slice(at, colon);
    const value = text.slice(from, to);
    lines.push(name, value);
    at = lineEnd + 2;

    const known = NAMES_BY_LENGTH[name.length]?.find((known) => isNamed(name, known));
    if (known === undefined) continue;
    // llhttp is strict about tabs and padding in the headers that frame a message.
    const padded = to < lineEnd || from > colon + 2 || text.charCodeAt(colon + 1) === 0x09;
    switch (known) {
      case 'host':
        if (++hosts > 1 || !HOST.test(value)) return undefined;
        break;
      case 'content-length':
        if (bodySize !== undefined || padded || !LENGTH.test(value)) return undefined;
        bodySize = Number(value);
        break;
      case 'connection':
        if (connection !== undefined || padded) return undefined;
        if (isNamed(value, 'keep-alive')) connection = 'keep-alive';
        else if (isNamed(value, 'close')) connection = 'close';
        else return undefined;
        break;
      default:
        return undefined;
    }
  }
  bodySize ??= 0;
  if (hosts === 0 || bodySize > maxBodyBytes) return undefined;
  const method = text.slice(0, methodEnd);
  const target = text.slice(methodEnd + 1, targetEnd);
  return { method, target, lines, body: undefined, close: connection === 'close', size, bodySize };
}
