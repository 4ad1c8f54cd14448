import { randomBytes } from 'node:crypto';
import type { Request } from '../fields/request.js';
import { Headers, type ReadonlyHeaders } from '../sdk/index.js';

const WELL_FORMED = /^[\w.:=@/+-]{1,128}$/;

/** Tells this worker's ids from all others. A counter does the rest, for far less than random bytes cost. */
const PREFIX = randomBytes(8).toString('hex');
let count = 0;

/** The id that the request came with, if it is harmless in a log, or else a new one. */
export function idOf(request: Request): string {
  if (request.id === undefined) {
    const given = request.headers.get('x-request-id');
    request.id = given !== undefined && WELL_FORMED.test(given) ? given : `${PREFIX}-${++count}`;
  }
  return request.id;
}

/** A copy with the request's id, if it has been given one. A cache may be keeping the original. */
export function withId(headers: ReadonlyHeaders, { id }: Request): ReadonlyHeaders {
  if (id === undefined || headers.get('x-request-id') !== undefined) return headers;
  return Headers.parsed([...headers.lines, 'X-Request-Id', id]);
}
