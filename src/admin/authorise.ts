import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isLoopback } from '../config/config.js';
import { type AdminCaller, AdminProblem } from '../sdk/admin.js';

const digest = (text: string) => createHash('sha256').update(text).digest();

/** Throws unless the request may use the routes that are not open. */
export function authorise({ headers }: IncomingMessage, token: string | undefined): AdminCaller {
  if (token !== undefined) {
    const offered = /^Bearer +(.*)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
    if (timingSafeEqual(digest(offered), digest(token))) return { name: 'admin', role: 'admin' };
    throw new AdminProblem(401, 'unauthorized', 'Send the header "Authorization: Bearer <admin.token>".', {
      headers: { 'WWW-Authenticate': 'Bearer' },
    });
  }
  // Any web page can make the operator's browser call a loopback port, also by pointing its own name at it.
  const { host = 'localhost', origin, 'sec-fetch-site': site = 'none' } = headers;
  const local = isLoopback(host.replace(/:\d+$/, '').replace(/^\[|\]$/g, ''));
  if (local && (origin === undefined || origin === `http://${host}`) && (site === 'none' || site === 'same-origin'))
    return { name: 'local', role: 'admin' };
  throw new AdminProblem(
    403,
    'cross_site',
    'Without admin.token, only requests made on and for this machine are served.',
  );
}
