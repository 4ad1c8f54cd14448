import { Buffer, isAscii } from 'node:buffer';
import { percentDecodeBytes } from '../lib/percent-decode.js';
import { Unreadable } from '../sdk/index.js';
import {
  asUtf8,
  CHARSET_PARAMETER,
  type Decoder,
  decoderFor,
  mayHideFields,
  mergeReadings,
  UNKNOWN_CHARSET,
} from './charset.js';
import { type Branch, fromForm, fromJson, fromPairs, NOT_JSON } from './document.js';
import { multipartType, partsOf } from './multipart.js';
import { chargeParsing } from './parse-queue.js';
import type { Request } from './request.js';
import { oneOf, orUnreadable, unreadable } from './unreadable.js';

const TYPE = new RegExp(`^application/(?:(x-www-form-urlencoded)|(?:[\\w.-]+\\+)?json)(?:${CHARSET_PARAMETER})?$`, 'i');

const UNKNOWN_TYPE = unreadable('unsupported_body', 'The body must be JSON, a form or multipart form data.');
const COMPRESSED = unreadable('unsupported_body', 'The body must not be compressed.');
const JSON_AS_FORM = unreadable('ambiguous_request', 'The body looks like JSON, but is sent as a form.');
const HIDDEN_FIELDS = unreadable('ambiguous_request', 'In this charset, the body can be read in two ways. Send UTF-8.');

const NO_BYTES = Buffer.alloc(0);

function bodyBytes(request: Request): Buffer {
  const { body, headers } = request;
  if (body === undefined) return NO_BYTES;
  if (!Buffer.isBuffer(body)) throw new Error('a body field must be compiled in create(), before any request');
  for (const coding of headers.all('content-encoding')) if (coding.toLowerCase() !== 'identity') throw COMPRESSED;
  chargeParsing(request, body);
  return body;
}

export const bodyText = (request: Request): string => bodyBytes(request).toString();

export function bodyDocument(request: Request): Branch {
  if (!request.bodyDocument) {
    const parsed = orUnreadable(() => parse(request));
    // Cache the failure too, or every step that tolerates an unreadable field would parse the body again.
    request.bodyDocument = parsed instanceof Unreadable ? Object.assign([], { failure: parsed }) : parsed;
  }
  if (request.bodyDocument.failure) throw request.bodyDocument.failure;
  return request.bodyDocument;
}

function parse(request: Request): Branch {
  const bytes = bodyBytes(request);
  if (bytes.length === 0) return [];
  const written = oneOf(request.headers.all('content-type')) ?? '';
  const type = TYPE.exec(written);
  if (type) return (type[1] ? parseForm : parseJson)(bytes, declaredDecoder(type[2]));
  const multipart = multipartType(written);
  if (!multipart) throw UNKNOWN_TYPE;
  return parseMultipart(bytes, multipart.boundary, declaredDecoder(multipart.charset));
}

function declaredDecoder(charset: string | undefined): Decoder {
  const decoder = charset === undefined ? asUtf8 : decoderFor(charset);
  if (!decoder) throw UNKNOWN_CHARSET;
  return decoder;
}

function parseJson(bytes: Buffer, decode: Decoder): Branch {
  if (decode === asUtf8 || isAscii(bytes)) return fromJson(bytes.toString());
  const text = decode(bytes);
  const declared = fromJson(text);
  if (mayHideFields(bytes, text, declared)) throw HIDDEN_FIELDS;
  try {
    return mergeReadings(declared, fromJson(bytes.toString()));
  } catch (error) {
    // A shop that ignores the charset cannot read this body at all.
    if (error === NOT_JSON) return declared;
    throw error;
  }
}

/** `text` has one character for each byte. */
const decodeText = (text: string, decode: Decoder) =>
  /[\x80-\xff]/.test(text) ? decode(Buffer.from(text, 'latin1')) : text;

function parseForm(bytes: Buffer, decode: Decoder): Branch {
  const text = bytes.toString();
  // A shop that parses JSON whatever the type says would read other values than the form has.
  if (/^\s*[{[]/.test(text)) throw JSON_AS_FORM;
  const utf8 = fromForm(text);
  if (decode === asUtf8) return utf8;
  const read = (escaped: string) => decodeText(percentDecodeBytes(escaped), decode);
  // In no supported charset is `&`, `=`, `+` or `%` a part of another character.
  const pairs = bytes.toString('latin1').matchAll(/(?=[^&])([^&=]*)=?([^&]*)/g);
  return mergeReadings(fromPairs([...pairs].map(([, name = '', value = '']) => [read(name), read(value)])), utf8);
}

function parseMultipart(bytes: Buffer, boundary: string, fallback: Decoder): Branch {
  const parts = partsOf(bytes, boundary);
  const utf8 = fromPairs(parts.map(({ name, value }) => [decodeText(name, asUtf8), decodeText(value, asUtf8)]));
  if (fallback === asUtf8 && parts.every(({ decoder = fallback }) => decoder === asUtf8)) return utf8;
  const declared = fromPairs(
    parts.map(({ name, value, decoder = fallback }) => [decodeText(name, fallback), decodeText(value, decoder)]),
  );
  return mergeReadings(declared, utf8);
}

const NO_QUERY: Branch = [];

export function queryDocument(request: Request): Branch {
  const queryAt = request.target.indexOf('?');
  request.queryDocument ??= queryAt < 0 ? NO_QUERY : fromForm(request.target.slice(queryAt + 1));
  return request.queryDocument;
}
