import type { Field, Host, HostGateway, Inbound, Keyring } from 'sluice-gateway/sdk';
import { FORMAT } from './store/model.js';

const SHAPE = new RegExp(`^(${FORMAT}\\.([\\da-f]{12})\\.(\\d{1,9})\\.(\\d{1,15}))\\.([\\w-]{22})(\\.[\\w-]{22})?$`);
export const COOKIE_SECONDS = 7 * 86_400;

export interface TicketContent {
  readonly epoch: string;
  readonly number: number;
  /** When the pass ends; 0 without one. */
  readonly until: number;
  /** The alias of the buyer, where that is an account and so cannot be told from the request. */
  readonly buyer?: string;
}

export interface RoomTicket extends TicketContent {
  readonly text: string;
}

/** Signs what the store has said about a buyer, so that no worker needs to ask it again. */
export class Tickets {
  readonly #keyring: Keyring;
  readonly #name: string;
  readonly #cookie: Field;
  readonly #cookies: HostGateway['cookies'];

  constructor(sale: string, host: Host) {
    this.#keyring = host.state.keyring(`room ${sale}`);
    this.#name = `sluice_room_${sale}`;
    this.#cookie = host.field(`cookie.${this.#name}`);
    this.#cookies = host.gateway.cookies;
  }

  /** The request's ticket, if it was issued to this session. */
  read(request: Inbound, user: string): RoomTicket | undefined {
    const text = this.#textIn(request);
    const [, signed, epoch = '', number, until, signature = '', suffix = ''] = SHAPE.exec(text) ?? [];
    if (!signed || !this.#keyring.verify(`ticket ${signed}${suffix} ${user}`, signature)) return undefined;
    return { epoch, number: Number(number), until: Number(until), buyer: suffix.slice(1) || undefined, text };
  }

  /** When the pass in the request's ticket ends, by the ticket's own word. It is good only for telling the buyer. */
  claimedUntil(request: Inbound): number {
    return Number(SHAPE.exec(this.#textIn(request))?.[4] ?? 0);
  }

  issue(user: string, { epoch, number, until, buyer }: TicketContent): string {
    const signed = `${FORMAT}.${epoch}.${number}.${until}`;
    const suffix = buyer ? `.${buyer}` : '';
    return `${signed}.${this.#keyring.sign(`ticket ${signed}${suffix} ${user}`)}${suffix}`;
  }

  /** A value for Set-Cookie. */
  cookie(request: Inbound, ticket: string): string {
    return this.#cookies.write(request, { name: this.#name, value: ticket, maxAge: COOKIE_SECONDS });
  }

  /** A keyed hash, so that the store never holds a session cookie or an address. */
  alias(kind: 'buyer' | 'address', value: string): string {
    return this.#keyring.sign(`${kind} ${value}`);
  }

  #textIn(request: Inbound): string {
    return request.headers.get('room-ticket') ?? this.#cookie.read(request) ?? '';
  }
}
