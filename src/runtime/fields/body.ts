import { Busboy } from '@fastify/busboy';
import { Unreadable } from '../../sdk/index.js';
import type { BodyStream, Request } from '../request.js';
import { type Branch, fromJson, fromPairs } from './document.js';
import { agree, unreadable } from './unreadable.js';

const TYPE = /^application\/(?:(x-www-form-urlencoded)|(?:[\w.-]+\+)?json)(?: *; *charset="?(?:utf-?8|us-ascii)"?)?$/i;
const MULTIPART = /^multipart\/form-data *;(?: *charset=utf-8 *;)? *boundary=(?:[\w'+.-]+|"[\w'()+./:=? -]+")$/i;

const TOO_LARGE = unreadable('too_large', 'The body is larger than this route accepts.');
const CUT_SHORT = unreadable('bad_request', 'The body ended early.');
const UNKNOWN_TYPE = unreadable('unsupported_body', 'The body must be JSON, a form or multipart form data, in UTF-8.');
const COMPRESSED = unreadable('unsupported_body', 'The body must not be compressed.');
const BAD_MULTIPART = unreadable('bad_request', 'The body is not valid multipart form data.');
const JSON_AS_FORM = unreadable('ambiguous_request', 'The body looks like JSON, but is sent as a form.');

/**
 * Gets the body ready for fields, which read without waiting. There is a promise only if there is waiting to do.
 * All other parsing is left to the first field that asks, so that an earlier layer can refuse without it.
 */
export function prepareBody(request: Request, mostBytes: number): Promise<void> | undefined {
  const { body } = request;
  if (body === undefined || request.bodyDocument) return undefined;
  if (!Buffer.isBuffer(body)) {
    return collect(body, mostBytes).then((bytes) => {
      request.body = bytes;
      return prepareBody(request, mostBytes);
    });
  }
  const type = request.headers.get('content-type') ?? '';
  return MULTIPART.test(type) ? readMultipart(request, type, body) : undefined;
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

async function readMultipart(request: Request, type: string, body: Buffer): Promise<void> {
  contentTypeOf(request);
  const pairs: [string, string][] = [];
  try {
    await new Promise((resolve, reject) => {
      const limits = { fieldSize: body.length, fieldNameSize: body.length };
      const parser = Busboy({ headers: { 'content-type': type }, limits, isPartAFile: () => false });
      parser.on('field', (name, value, _nameCut, _valueCut, encoding) => {
        // Some shops decode such a part, and others do not.
        if (/base64|quoted/i.test(encoding)) reject(UNKNOWN_TYPE);
        pairs.push([name ?? '', value]);
      });
      parser.on('error', reject).on('finish', () => resolve(undefined));
      parser.end(body);
    });
  } catch (error) {
    throw error instanceof Unreadable ? error : BAD_MULTIPART;
  }
  request.bodyDocument = fromPairs(pairs);
}

function contentTypeOf({ headers }: Request): string {
  for (const coding of headers.all('content-encoding')) if (coding.toLowerCase() !== 'identity') throw COMPRESSED;
  return headers.all('content-type').reduce<string | undefined>(agree, undefined) ?? '';
}

export function bodyDocument(request: Request): Branch {
  request.bodyDocument ??= parse(request);
  return request.bodyDocument;
}

function parse(request: Request): Branch {
  const { body } = request;
  if (body === undefined) return [];
  if (!Buffer.isBuffer(body)) throw new Error('a body field must be compiled in create(), before any request');
  if (body.length === 0) return [];
  const type = TYPE.exec(contentTypeOf(request));
  if (!type) throw UNKNOWN_TYPE;
  const text = body.toString();
  if (!type[1]) return fromJson(text);
  // A shop that parses JSON whatever the type says would read other values than the form has.
  if (/^\s*[{[]/.test(text)) throw JSON_AS_FORM;
  return fromPairs(new URLSearchParams(text));
}
