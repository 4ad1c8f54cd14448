import { isBodiless } from '../../pipeline/transport.js';
import { isNamed } from '../../sdk/headers.js';

/** The head of an answer that is plainly valid. */
export interface RecognisedHead {
  status: number;
  /** Name, value, name, value... */
  lines: string[];
  /** The connection may carry another request after this answer. */
  isReusable: boolean;
  /** From `Keep-Alive: timeout`, in milliseconds. */
  keepAlive: number | undefined;
}

/**
 * What comes next in an answer: its head, a piece of its body, or its `end`. With `more`, the rest has yet to arrive.
 * `other` is for a real parser to decide. `broken` is a chunk that is longer than it says.
 */
export type AnswerPart = RecognisedHead | Buffer | 'end' | 'more' | 'other' | 'broken';

const VISIBLE = '[!-~\\x80-\\xff]';
const TEXT = '[\\t -~\\x80-\\xff]';
const HEADER_LINE = `[\\w!#$%&'*+.^\`|~-]+: ?(?:${VISIBLE}(?:${TEXT}*${VISIBLE})?)?\\r\\n`;
const HEAD = new RegExp(`^HTTP/1\\.1 [2-5]\\d\\d ${TEXT}*\\r\\n(?:${HEADER_LINE})*\\r\\n$`);
const LENGTH = /^\d{1,15}$/;
const OPTIONS = /^[a-z-]+(?:, ?[a-z-]+)*$/i;
const CLOSE = /(?:^|[ ,])close(?:,|$)/i;
const TIMEOUT = /timeout=(\d+)/;

/** A chunk's size, or the last chunk with no trailer. `CHUNK_LINE_START` is anything that may still become one. */
const CHUNK_LINE = /^(?:0{1,12}\r\n\r\n|(?!0+\r)[\da-f]{1,12}\r\n)/i;
const CHUNK_LINE_START = /^(?:[\da-f]{0,12}|[\da-f]{1,12}\r|0{1,12}\r\n\r?)$/i;
const MAX_CHUNK_LINE_BYTES = 16;

const [CR, LF] = [0x0d, 0x0a];
const STATUS_AT = 'HTTP/1.1 '.length;
const END_OF_HEAD = Buffer.from('\r\n\r\n');
const NOTHING: Buffer = Buffer.alloc(0);

/** Puts a real parser where this one stands between two chunks. */
const CHUNKED_HEAD = Buffer.from('HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n');

/**
 * Reads plainly valid HTTP/1.1 answers from a connection's bytes: a final status, a head that comes whole, and a body
 * with one length or in bare chunks. Whatever it takes, node:http takes too, as the same answer with the same end.
 */
export class AnswerRecogniser {
  readonly #maxHeadBytes: number;
  #bytes = NOTHING;
  /** Where the bytes that are not yet taken begin. */
  #at = 0;
  #method = '';
  #expects: 'head' | 'body' | 'chunk-line' | 'chunk' = 'head';
  /** Bytes to come of the body, or of the chunk. */
  #remaining = 0;

  constructor(maxHeadBytes: number) {
    this.#maxHeadBytes = maxHeadBytes;
  }

  get unreadBytes(): number {
    return this.#bytes.length - this.#at;
  }

  /** After `other`: what a real parser needs to go on from here. Once the head is taken, it begins with a stand-in. */
  get rest(): Buffer {
    const unread = this.#bytes.subarray(this.#at);
    return this.#expects === 'head' ? unread : Buffer.concat([CHUNKED_HEAD, unread]);
  }

  /** Starts on the answer to a request with this method. */
  expect(method: string): void {
    this.#method = method;
    this.#expects = 'head';
    this.#bytes = NOTHING;
    this.#at = 0;
  }

  /** The pieces of the body that `next` returns are parts of these bytes, and not copies. */
  push(bytes: Buffer): void {
    this.#bytes = this.unreadBytes === 0 ? bytes : Buffer.concat([this.#bytes.subarray(this.#at), bytes]);
    this.#at = 0;
  }

  next(): AnswerPart {
    if (this.#expects === 'body' && this.#remaining === 0) return 'end';
    if (this.unreadBytes === 0) return 'more';
    if (this.#expects === 'head') return this.#readHead();
    if (this.#expects === 'chunk-line') return this.#readChunkLine();
    if (this.#remaining === 0) return this.#readChunkEnd();
    const piece = this.#bytes.subarray(this.#at, this.#at + Math.min(this.#remaining, this.unreadBytes));
    this.#at += piece.length;
    this.#remaining -= piece.length;
    return piece;
  }

  #readHead(): RecognisedHead | 'other' {
    const found = this.#bytes.indexOf(END_OF_HEAD);
    const size = found + END_OF_HEAD.length;
    if (found < 0 || size > this.#maxHeadBytes) return 'other';
    const text = this.#bytes.toString('latin1', 0, size);
    if (!HEAD.test(text)) return 'other';

    const status = Number(text.slice(STATUS_AT, STATUS_AT + 3));
    const head: RecognisedHead = { status, lines: linesOf(text), isReusable: true, keepAlive: undefined };
    const framing = readFraming(head);
    if (framing === 'other') return 'other';
    if (isBodiless(this.#method, status)) {
      // Such a shop may send the body that it announces.
      if (this.#method !== 'HEAD' && framing) head.isReusable = false;
      this.#expects = 'body';
      this.#remaining = 0;
    } else if (framing === undefined) {
      return 'other';
    } else {
      this.#expects = framing === 'chunked' ? 'chunk-line' : 'body';
      this.#remaining = framing === 'chunked' ? 0 : framing;
    }
    this.#at = size;
    return head;
  }

  #readChunkLine(): AnswerPart {
    const text = this.#bytes.toString('latin1', this.#at, this.#at + MAX_CHUNK_LINE_BYTES);
    const line = CHUNK_LINE.exec(text)?.[0];
    if (line === undefined) return CHUNK_LINE_START.test(text) ? 'more' : 'other';
    this.#at += line.length;
    this.#remaining = Number.parseInt(line, 16);
    this.#expects = this.#remaining === 0 ? 'body' : 'chunk';
    return this.next();
  }

  #readChunkEnd(): AnswerPart {
    if (this.#bytes[this.#at] !== CR) return 'broken';
    if (this.unreadBytes === 1) return 'more';
    if (this.#bytes[this.#at + 1] !== LF) return 'broken';
    this.#at += 2;
    this.#expects = 'chunk-line';
    return this.next();
  }
}

/** `text` is a head that `HEAD` has passed. */
function linesOf(text: string): string[] {
  const lines: string[] = [];
  for (let at = text.indexOf('\n') + 1; at < text.length - 2; ) {
    const colon = text.indexOf(':', at);
    const end = text.indexOf('\r', colon);
    lines.push(text.slice(at, colon), text.slice(text.charCodeAt(colon + 1) === 0x20 ? colon + 2 : colon + 1, end));
    at = end + 2;
  }
  return lines;
}

/** The body's length or `chunked`, if the head gives one. It also notes in `head` what that says of the connection. */
function readFraming(head: RecognisedHead): number | 'chunked' | 'other' | undefined {
  const { lines } = head;
  let framing: number | 'chunked' | undefined;
  for (let i = 0; i < lines.length; i += 2) {
    const name = lines[i] as string;
    const value = lines[i + 1] as string;
    if (isNamed(name, 'content-length')) {
      if (framing !== undefined || !LENGTH.test(value)) return 'other';
      framing = Number(value);
    } else if (isNamed(name, 'transfer-encoding')) {
      if (framing !== undefined || value !== 'chunked') return 'other';
      framing = 'chunked';
    } else if (isNamed(name, 'connection') && value !== 'keep-alive') {
      if (!OPTIONS.test(value)) return 'other';
      if (CLOSE.test(value)) head.isReusable = false;
    } else if (isNamed(name, 'keep-alive')) {
      const seconds = TIMEOUT.exec(value)?.[1];
      if (seconds !== undefined) head.keepAlive = Number(seconds) * 1000;
    } else if (isNamed(name, 'proxy-connection')) {
      return 'other';
    }
  }
  return framing;
}
