import type { Request } from '../fields/request.js';
import { getsCookie, withCookie } from '../fields/visitor.js';
import type { CookieWriter } from '../sdk/cookies.js';
import { Reply } from '../sdk/index.js';
import type { Client } from './transport.js';

/** Wraps a client, so that any answer to a new visitor sets their cookie. */
export function withVisitorCookie(client: Client, request: Request, cookies: CookieWriter): Client {
  return {
    send(reply) {
      const { status, headers, body, outcome } = reply;
      client.send(
        getsCookie(request, cookies) ? new Reply(status, withCookie(headers, request, cookies), body, outcome) : reply,
      );
    },
    start: (status, headers, length) =>
      client.start(status, getsCookie(request, cookies) ? withCookie(headers, request, cookies) : headers, length),
    write: (chunk) => client.write(chunk),
    end: (last) => client.end(last),
    abort: () => client.abort(),
    tunnel: client.tunnel?.bind(client),
  };
}
