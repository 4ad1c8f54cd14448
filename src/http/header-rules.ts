import type { Request } from '../fields/request.js';
import { isHopHeader, isNamed } from '../sdk/headers.js';
import { Headers } from '../sdk/index.js';

// CGI shops read "_" in a name as "-", so both spellings are dropped.
const RESERVED = /^sluice[-_]/i;
const RESERVED_OR_FORWARDING = /^(?:sluice[-_]|x[-_]forwarded[-_]|forwarded$|x[-_]real[-_]ip$)/i;

/** A name or an address, and a port. A slash here would change the URL that a shop builds from it. */
export const HOST = /^(?:[\w.~-]+|\[[\da-fA-F:.]+\])(?::\d{0,5})?$/;

/** A client's headers without `Sluice-*` ones, and without forwarding ones unless it is a trusted proxy. */
export function admittedHeaders(lines: string[], trusted: boolean): Headers {
  const forbidden = trusted ? RESERVED : RESERVED_OR_FORWARDING;
  const headers = Headers.parsed(lines);
  for (let i = 0; i < lines.length; i += 2) {
    const name = lines[i] as string;
    // Fast path: only a name that starts with s, x or f can be forbidden.
    const first = name.charCodeAt(0) | 0x20;
    if ((first === 0x73 || first === 0x78 || first === 0x66) && forbidden.test(name)) {
      return headers.filter((other) => !forbidden.test(other));
    }
  }
  return headers;
}

/** The names that a message's Connection header declares to be for this hop only. */
export function connectionOptions(connection: readonly string[]): Set<string> {
  return new Set(connection.flatMap((line) => line.split(',').map((name) => name.trim().toLowerCase())));
}

/** The header lines for the shop. */
export function forwardedLines({ outgoing, headers, sender, body, version }: Request, via: boolean): string[] {
  const given = outgoing.lines;
  const lines: string[] = [];
  let hops = '';
  let proto: string | undefined = 'http';
  let host = headers.get('host');
  for (let i = 0; i < given.length; i += 2) {
    const name = given[i] as string;
    const value = given[i + 1] as string;
    if (isNamed(name, 'x-forwarded-for')) hops += `${value}, `;
    else lines.push(name, value);
    if (isNamed(name, 'x-forwarded-proto')) proto = undefined;
    else if (isNamed(name, 'x-forwarded-host')) host = undefined;
  }
  lines.push('X-Forwarded-For', hops + sender.peer);
  if (proto) lines.push('X-Forwarded-Proto', proto);
  if (host) lines.push('X-Forwarded-Host', host);
  if (via) lines.push('Via', `${version} sluice`);
  if (body?.length !== undefined) lines.push('Content-Length', String(body.length));
  return lines;
}

/** The shop's header lines for the client, and the length that they declare. */
export function relayedHeaders(lines: string[]): { headers: Headers; length: number | undefined } {
  const kept: string[] = [];
  let length: number | undefined;
  let namesOthers = false;
  for (let i = 0; i < lines.length; i += 2) {
    const name = lines[i] as string;
    const value = lines[i + 1] as string;
    if (!isHopHeader(name)) kept.push(name, value);
    else if (isNamed(name, 'content-length')) length ??= Number(value);
    else if (isNamed(name, 'connection')) namesOthers ||= value !== 'keep-alive';
  }
  const headers = Headers.parsed(kept);
  if (namesOthers) {
    const options = connectionOptions(Headers.parsed(lines).all('connection'));
    headers.retain((name) => !options.has(name));
  }
  return { headers, length };
}
