import { Buffer } from 'node:buffer';
import type { Request } from '../../fields/request.js';
import { isNamed } from '../../sdk/headers.js';
import { ONE_WRITE_BYTES } from './connection.js';

const TARGET = /^\/[!-~]*$/;

const WITH_BODY = new Set(['POST', 'PUT', 'PATCH']);
const WITHOUT_BODY = new Set(['GET', 'HEAD', 'DELETE', 'OPTIONS']);

/**
 * The head of a plain request, with one character for each byte: a usual method and target, and a body that is at hand
 * and takes one write. Undefined for any other request. `lines` are its headers, and `host` stands in for a missing Host.
 */
export function plainHead(
  { method, target, body }: Request,
  lines: readonly string[],
  host: string,
): string | undefined {
  const takesBody = WITH_BODY.has(method);
  const isBodyPlain = body === undefined || (takesBody && Buffer.isBuffer(body) && body.length <= ONE_WRITE_BYTES);
  if (!isBodyPlain || !(takesBody || WITHOUT_BODY.has(method)) || !TARGET.test(target)) return undefined;

  let given: string | undefined;
  let rest = '';
  for (let i = 0; i < lines.length; i += 2) {
    const name = lines[i] as string;
    const value = lines[i + 1] as string;
    if (!isNamed(name, 'host')) rest += `${name}: ${value}\r\n`;
    else if (given === undefined) given = value;
    else return undefined;
  }
  if (takesBody && body === undefined) rest += 'Content-Length: 0\r\n';
  return `${method} ${target} HTTP/1.1\r\nhost: ${given ?? host}\r\nconnection: keep-alive\r\n${rest}\r\n`;
}
