import { hash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { tokensOf } from '../config/admin.js';
import { type AdminConfig, isLoopback } from '../config/config.js';
import { senderAt } from '../fields/request.js';
import { throttleLog } from '../lib/throttle.js';
import { type AdminCaller, AdminProblem } from '../sdk/admin.js';
import type { Log } from '../sdk/index.js';
import type { Sample } from '../telemetry/metric-registry.js';
import { WrongTokens } from './wrong-tokens.js';

/** Without tokens, whoever is on this machine may do everything. */
const LOCAL: AdminCaller = { name: 'local', role: 'admin' };

const UNAUTHORIZED = new AdminProblem(
  401,
  'unauthorized',
  'Send the header "Authorization: Bearer <token>", with admin.token or one of admin.tokens.',
  { headers: { 'WWW-Authenticate': 'Bearer' } },
);

const CROSS_SITE = new AdminProblem(
  403,
  'cross_site',
  'Without admin.token, only requests made on and for this machine are served.',
);

/** Tokens are looked up by this, so the time that a look-up takes says nothing about any of them. */
const digest = (token: string) => hash('sha256', token);

const offeredIn = ({ headers }: IncomingMessage) => /^Bearer +(.*)$/i.exec(headers.authorization ?? '')?.[1];

/** An IPv6 client has a whole /64 to itself. A port that listens on `::` sees an IPv4 client as `::ffff:192.0.2.1`. */
function addressOf({ socket: { remoteAddress = '' } }: IncomingMessage): string {
  const ip = remoteAddress.replace(/^::ffff:(?=\d+\.)/, '');
  return senderAt(ip, ip).network;
}

/** Tells who makes a request, by the tokens of the live config. */
export class Authoriser {
  readonly #wrongTokens = new WrongTokens({ now: () => performance.now() });
  readonly #config: () => AdminConfig;
  readonly #callers = new WeakMap<AdminConfig, Map<string, AdminCaller>>();
  readonly #logWrongToken: (facts: object) => void;
  #wrongTotal = 0;

  constructor(config: () => AdminConfig, log: Log) {
    this.#config = config;
    this.#logWrongToken = throttleLog((facts) => log.warn(facts, 'a request to the admin port had a wrong token'));
  }

  /** Undefined if the request may not use the routes that are not open. */
  callerOf(request: IncomingMessage): AdminCaller | undefined {
    const callers = this.#currentCallers();
    if (callers.size > 0) return callers.get(digest(offeredIn(request) ?? ''));
    return isFromThisMachine(request, this.#config().tls ? 'https' : 'http') ? LOCAL : undefined;
  }

  /** The same, but it applies the limit on wrong tokens, and throws the refusal. */
  authorise(request: IncomingMessage): AdminCaller {
    const caller = this.callerOf(request);
    if (caller === LOCAL) return caller;
    if (this.#currentCallers().size === 0) throw CROSS_SITE;
    const token = offeredIn(request);
    // A page that has yet to ask for the token sends none, and that is no guess.
    if (token === undefined) throw UNAUTHORIZED;
    const address = addressOf(request);
    if (caller && this.#wrongTokens.admits(address, digest(token), token.length)) return caller;
    // A right token that is not admitted counts as a wrong one, so that neither the answer nor the metric gives it away.
    this.#wrongTotal++;
    this.#logWrongToken({ address });
    const wait = this.#wrongTokens.count(address, digest(token));
    if (wait === undefined) throw UNAUTHORIZED;
    throw new AdminProblem(
      429,
      'rate_limited',
      'Your address has sent too many wrong tokens. Check yours, and try again in a minute.',
      {
        headers: { 'Retry-After': String(wait), Connection: 'close' },
      },
    );
  }

  sample(): Sample {
    const help = 'Requests to the admin port with a wrong token.';
    return { type: 'counter', name: 'sluice_admin_wrong_tokens_total', help, labels: {}, value: this.#wrongTotal };
  }

  #currentCallers(): Map<string, AdminCaller> {
    const config = this.#config();
    const callers =
      this.#callers.get(config) ??
      new Map(tokensOf(config).map(({ token, name, role }) => [digest(token), { name, role }]));
    this.#callers.set(config, callers);
    return callers;
  }
}

/** Any web page can make the operator's browser call a loopback port, also by pointing its own name at it. */
function isFromThisMachine({ headers }: IncomingMessage, scheme: string): boolean {
  const { host = 'localhost', origin, 'sec-fetch-site': site = 'none' } = headers;
  return (
    isLoopback(host.replace(/:\d+$/, '').replace(/^\[|\]$/g, '')) &&
    (origin === undefined || origin === `${scheme}://${host}`) &&
    (site === 'none' || site === 'same-origin')
  );
}
