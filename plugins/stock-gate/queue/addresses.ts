import { type Field, Headers, type HostGateway, type Inbound, type Keyring, Reply } from 'sluice-gateway/sdk';
import type { Gate } from './gate.js';

const PATH = /^\/\.sluice\/orders\/(([\w-]+)\.\w+)\/(\d{1,15})\.([\w-]{22})$/;
const COOKIE = /(?:^|;\s*)sluice-order=([\w-]{22})/;
/** As long as an answer is kept. */
const COOKIE_SECONDS = 3600;

export interface OrderPlace {
  claim: string;
  place: number;
}

/** The signed addresses at which buyers poll for their orders. */
export class OrderAddresses {
  /** Undefined where a poll could not say who is asking. */
  readonly user: Field | undefined;
  readonly #keyring: Keyring;
  readonly #newUser: Gate['newUser'];
  readonly #cookies: HostGateway['cookies'];

  constructor({ host, newUser }: Gate, keyring: Keyring) {
    const isInEveryRequest = host.fields.userFields.every((name) => /^(?:cookie|header|jwt|visitor)/.test(name));
    this.user = isInEveryRequest ? host.field('user') : undefined;
    this.#keyring = keyring;
    this.#newUser = newUser;
    this.#cookies = host.gateway.cookies;
  }

  /** Without a `user`, anyone who has the address can use it. */
  of({ claim, place }: OrderPlace, user: string | undefined): string {
    return `/.sluice/orders/${claim}/${place}.${this.#keyring.sign(`${claim} ${place} ${(this.user && user) ?? ''}`)}`;
  }

  /** The order that a request asks for, if it is that buyer's. */
  read(request: Inbound): (OrderPlace & { saleName: string }) | undefined {
    const [, claim, saleName = '', place, signature = ''] = PATH.exec(request.path) ?? [];
    if (!claim) return undefined;
    const isFor = (user = '', proof = signature) => this.#keyring.verify(`${claim} ${place} ${user}`, proof);
    const user = this.user?.read(request);
    const [, cookie] = COOKIE.exec(request.headers.get('cookie') ?? '') ?? [];
    const isAllowed = isFor(user) || isFor() || (cookie !== undefined && isFor(user, cookie));
    return isAllowed ? { claim, saleName, place: Number(place) } : undefined;
  }

  /** An answer that begins a new session would lock its buyer out of the address. A cookie opens it to that session. */
  keepOpen(request: Inbound, answer: Reply, { claim, place }: OrderPlace, location: string): Reply {
    const next = this.user && this.#newUser(answer.headers);
    if (next === undefined) return answer;
    const proof = this.#keyring.sign(`${claim} ${place} ${next}`);
    const headers = Headers.parsed([...answer.headers.lines]);
    const cookie = { name: 'sluice-order', value: proof, path: location, maxAge: COOKIE_SECONDS };
    headers.append('Set-Cookie', this.#cookies.write(request, cookie));
    return new Reply(answer.status, headers, answer.body, answer.outcome);
  }
}
