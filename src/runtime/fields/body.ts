import type { BodyStream, Request } from '../request.js';
import { type Branch, fromForm, fromJson, fromPairs } from './document.js';
import { boundaryOf, multipartPairs } from './multipart.js';
import { agree, unreadable } from './unreadable.js';

const TYPE = /^application\/(?:(x-www-form-urlencoded)|(?:[\w.-]+\+)?json)(?: *; *charset="?(?:utf-?8|us-ascii)"?)?$/i;

const TOO_LARGE = unreadable('too_large', 'The body is larger than this route accepts.');
const CUT_SHORT = unreadable('bad_request', 'The body ended early.');
const UNKNOWN_TYPE = unreadable('unsupported_body', 'The body must be JSON, a form or multipart form data, in UTF-8.');
const COMPRESSED = unreadable('unsupported_body', 'The body must not be compressed.');
const JSON_AS_FORM = unreadable('ambiguous_request', 'The body looks like JSON, but is sent as a form.');

/**
 * Receives the whole body, since fields read without waiting. There is a promise only if there is waiting to do.
 * Parsing is left to the first field that asks, so that an earlier layer can refuse without it.
 */
export function prepareBody(request: Request, mostBytes: number): Promise<void> | undefined {
  const { body } = request;
  if (body === undefined) return undefined;
  if (Buffer.isBuffer(body)) return body.length > mostBytes ? Promise.reject(TOO_LARGE) : undefined;
  return collect(body, mostBytes).then((bytes) => {
    request.body = bytes;
  });
}

function collect(body: BodyStream, mostBytes: number): Promise<Buffer> {
  if ((body.length ?? 0) > mostBytes) return Promise.reject(TOO_LARGE);
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const stream = body.open();
    stream.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > mostBytes) reject(TOO_LARGE);
      else chunks.push(chunk);
    });
    stream.on('end', () => resolve(Buffer.concat(chunks)));
    stream.on('close', () => reject(CUT_SHORT));
  });
}

export function bodyText({ body, headers }: Request): string {
  if (body === undefined) return '';
  if (!Buffer.isBuffer(body)) throw new Error('a body field must be compiled in create(), before any request');
  for (const coding of headers.all('content-encoding')) if (coding.toLowerCase() !== 'identity') throw COMPRESSED;
  return body.toString();
}

export function bodyDocument(request: Request): Branch {
  request.bodyDocument ??= parse(request);
  return request.bodyDocument;
}

function parse(request: Request): Branch {
  const text = bodyText(request);
  if (text === '') return [];
  const written = request.headers.all('content-type').reduce<string | undefined>(agree, undefined) ?? '';
  const type = TYPE.exec(written);
  if (!type) {
    const boundary = boundaryOf(written);
    if (boundary === undefined) throw UNKNOWN_TYPE;
    return fromPairs(multipartPairs(text, boundary));
  }
  if (!type[1]) return fromJson(text);
  // A shop that parses JSON whatever the type says would read other values than the form has.
  if (/^\s*[{[]/.test(text)) throw JSON_AS_FORM;
  return fromForm(text);
}

const NO_QUERY: Branch = [];

export function queryDocument(request: Request): Branch {
  const queryAt = request.target.indexOf('?');
  request.queryDocument ??= queryAt < 0 ? NO_QUERY : fromForm(request.target.slice(queryAt + 1));
  return request.queryDocument;
}
