import { unreadable } from './unreadable.js';

// Parsers differ on which damaged parts they skip and which they read, and a part that only the shop reads could
// name a product. So this takes only what browsers and HTTP libraries write, and refuses the rest.

const TYPE = /^multipart\/form-data *;(?: *charset=utf-8 *;)? *boundary=(?:([\w'+.-]+)|"([\w'()+./:=? -]+)")$/i;
const DISPOSITION =
  /^content-disposition: *form-data; *name=(?:"([^"\\\r\n]*)"|([\w.[\]-]+))(?:; *filename\*?=(?:"(?![^"]*name=)[^"\\\r\n]*"|[\w.%'-]+)){0,2}$/i;
const OTHER_HEADER =
  /^content-(?:type: *[\w.+/-]+(?:; *charset="?(?:utf-?8|us-ascii|iso-8859-1)"?)?|length: *\d+|transfer-encoding: *(?:[78]bit|binary))$/i;

const NOT_PLAIN = unreadable('bad_request', 'The body is not plain multipart form data.');

export const boundaryOf = (type: string): string | undefined => TYPE.exec(type)?.slice(1).find(Boolean);

export function* multipartPairs(text: string, boundary: string): Iterable<[string, string]> {
  const [preamble, ...parts] = text.split(`--${boundary}`);
  if (preamble?.trim() !== '' || parts.pop()?.trimEnd() !== '--') throw NOT_PLAIN;
  for (const part of parts) {
    const headEnd = part.indexOf('\r\n\r\n');
    if (!part.startsWith('\r\n') || !part.endsWith('\r\n') || headEnd < 0) throw NOT_PLAIN;
    const lines = part.slice(2, headEnd).split('\r\n');
    const [disposition = '', ...others] = lines.filter((line) => !OTHER_HEADER.test(line));
    const name = DISPOSITION.exec(disposition);
    if (!name || others.length > 0) throw NOT_PLAIN;
    yield [name[1] ?? name[2] ?? '', part.slice(headEnd + 4, -2)];
  }
}
