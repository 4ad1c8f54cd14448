import {
  type Buyers,
  type Field,
  type Host,
  type HostGateway,
  type Inbound,
  type Keyring,
  Refusal,
} from 'sluice-gateway/sdk';

/** When it runs out, the account's alias, and the signature. */
const SHAPE = /^((\d{1,15})\.([\w-]{22}|-))\.([\w-]{22})$/;

const NO_ACCOUNT = '-';

/** Cookies read for each request. Each costs a signature check. */
const MAX_COOKIES = 2;

/** Whether a request has a clearance, or a refusal if its account could not be looked up. */
export type ClearanceCheck = boolean | Refusal;

/** A clearance is the signed proof that one buyer has solved a challenge. No gateway stores it. */
export class Clearances {
  readonly #keyring: Keyring;
  readonly #cookieName: string;
  readonly #cookie: Field;
  readonly #cookies: HostGateway['cookies'];
  readonly #user: Field;
  readonly #ip: Field;
  readonly #buyers: Buyers;

  constructor(name: string, provider: string, host: Host) {
    // A change of provider, as to a stricter one during an attack, thus ends all clearances.
    this.#keyring = host.state.keyring(`clearance ${name} ${provider}`);
    this.#cookieName = `sluice_clearance_${name}`;
    this.#cookie = host.field(`cookie.${this.#cookieName}`);
    this.#cookies = host.gateway.cookies;
    this.#user = host.field('user');
    this.#ip = host.field('ip');
    this.#buyers = host.buyers;
  }

  /** For IPv6, the client's /64. */
  addressOf(request: Inbound): string {
    return this.#ip.read(request) ?? '';
  }

  /** Whom a challenge or a clearance is for: the `user`, or the address until the shop has given out an id. */
  holderOf(request: Inbound): string {
    const ids = this.#user.readAll(request);
    if (ids.length > 1) return `users ${JSON.stringify(ids)}`;
    return ids[0] === undefined ? `address ${this.addressOf(request)}` : `user ${ids[0]}`;
  }

  /** An alias of the request's account. One `user`, such as a visitor, could otherwise clear many accounts. */
  accountOf(request: Inbound): string | Refusal | Promise<string | Refusal> {
    if (!this.#buyers.byAccount) return NO_ACCOUNT;
    const aliasOf = (found: Awaited<typeof buyer>) => {
      if (found instanceof Refusal) return found.reason === 'no_user' ? NO_ACCOUNT : found;
      return found.account === undefined ? NO_ACCOUNT : this.#keyring.sign(`account ${found.account}`);
    };
    const buyer = this.#buyers.identify(request, 'paced');
    return buyer instanceof Promise ? buyer.then(aliasOf) : aliasOf(buyer);
  }

  /** Only a request with a valid signature can cause a look-up. */
  check(request: Inbound, now: number): ClearanceCheck | Promise<ClearanceCheck> {
    const cleared = this.accountCleared(request, now);
    if (cleared === undefined) return false;
    const compare = (found: string | Refusal) => (found instanceof Refusal ? found : found === cleared);
    const account = this.accountOf(request);
    return account instanceof Promise ? account.then(compare) : compare(account);
  }

  /** The account's alias in the request's clearance, if that is its holder's and has not run out. */
  accountCleared(request: Inbound, now: number): string | undefined {
    const header = request.headers.get('challenge-clearance');
    const shown = header === undefined ? this.#cookie.readAll(request) : [header];
    for (let index = 0; index < shown.length && index < MAX_COOKIES; index++) {
      const [, signed, until, account, signature] = SHAPE.exec(shown[index] ?? '') ?? [];
      if (!signature || Number(until) <= now) continue;
      if (this.#keyring.verify(`clearance ${signed} ${this.holderOf(request)}`, signature)) return account;
    }
    return undefined;
  }

  issue(holder: string, account: string, until: number): string {
    const signed = `${until}.${account}`;
    return `${signed}.${this.#keyring.sign(`clearance ${signed} ${holder}`)}`;
  }

  /** A value for Set-Cookie. */
  cookie(request: Inbound, clearance: string, lifetime: number): string {
    return this.#cookies.write(request, {
      name: this.#cookieName,
      value: clearance,
      maxAge: Math.ceil(lifetime / 1000),
    });
  }
}
