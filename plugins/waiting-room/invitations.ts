import { LRUCache } from 'lru-cache';
import {
  type Field,
  type Host,
  type HostGateway,
  type Inbound,
  type Invitation,
  type Keyring,
  readInvitation,
} from 'sluice-gateway/sdk';
import { COOKIE_SECONDS } from './ticket.js';

/** Nothing else is put into a cookie. */
const TOKEN = /^[\w.~-]{1,512}$/;

const MAX_REMEMBERED = 100_000;

export type InvitationProblem = 'invalid' | 'expired' | 'used';

/** Reads the invitation that a request brings: in the room's link, in a header, or in the cookie that the link set. */
export class Invitations {
  readonly #lanes: readonly string[];
  readonly #path: string;
  readonly #keyring: Keyring;
  readonly #name: string;
  readonly #cookie: Field;
  readonly #cookies: HostGateway['cookies'];
  /** Each "ID BUYER" that the store has turned down, which it always will. */
  readonly #usedUp = new LRUCache<string, true>({ max: MAX_REMEMBERED });

  constructor(sale: string, path: string, lanes: readonly string[], host: Host) {
    this.#lanes = lanes;
    this.#path = path;
    this.#keyring = host.state.keyring(`room ${sale}`);
    this.#name = `sluice_invite_${sale}`;
    this.#cookie = host.field(`cookie.${this.#name}`);
    this.#cookies = host.gateway.cookies;
  }

  isIn(request: Inbound): boolean {
    return this.#tokenOf(request) !== undefined;
  }

  read(request: Inbound, buyer: string, now: number): Invitation | InvitationProblem | undefined {
    const token = this.#tokenOf(request);
    if (token === undefined) return undefined;
    const invitation = readInvitation(this.#keyring, token);
    if (!invitation || !this.#lanes.includes(invitation.lane)) return 'invalid';
    if (now >= (invitation.expires ?? Infinity)) return 'expired';
    return this.#usedUp.has(`${invitation.id} ${buyer}`) ? 'used' : invitation;
  }

  noteUsedUp(id: string, buyer: string): void {
    this.#usedUp.set(`${id} ${buyer}`, true);
  }

  /** For a request that follows a link: the value for Set-Cookie that keeps its invitation until the buyer can join. */
  cookieFor(request: Inbound): string | undefined {
    const token = this.#inLink(request);
    if (token === undefined || !TOKEN.test(token)) return undefined;
    return this.#cookies.write(request, { name: this.#name, value: token, maxAge: COOKIE_SECONDS });
  }

  #tokenOf(request: Inbound): string | undefined {
    return this.#inLink(request) ?? request.headers.get('room-invitation') ?? this.#cookie.readAll(request)[0];
  }

  #inLink({ path, target }: Inbound): string | undefined {
    if (path !== this.#path || !target.includes('invite=')) return undefined;
    return new URLSearchParams(target.slice(target.indexOf('?') + 1)).get('invite')?.trim();
  }
}
