import { LRUCache } from 'lru-cache';
import { type Field, type Host, type Inbound, longFormOf, type Sale, type Screen } from 'sluice-gateway/sdk';
import type { Ballot } from './ballot/ballot.js';
import type { Invitations } from './invitations.js';
import type { Lanes } from './lanes.js';
import type { RoomTerms } from './options.js';
import { andThen, type Eventually, type NoPlace, type NoPlaceReason } from './position.js';
import { ADDRESS_FULL, INVITATION_USED, type Join, NOT_INVITED, ROOM_FULL, type Spent } from './store/model.js';
import type { RoomSync } from './sync/room-sync.js';
import type { Tickets } from './ticket.js';

/** Buyers whose number a worker remembers, so that one who drops the ticket does not cost a call each time. */
const MAX_CACHED_BUYERS = 250_000;

/** Milliseconds for which a buyer who got no place is refused without asking again. */
const REFUSAL_TTL_MS = 10_000;

const STORE_REFUSALS = new Map<number, NoPlaceReason>([
  [ADDRESS_FULL, 'address_full'],
  [ROOM_FULL, 'room_full'],
]);

/** What the store keeps of a ban's id, with each place that the ban would evict. */
export const tagOf = (banId: string): string => banId.slice(0, 16);

interface CachedBuyer {
  epoch: string;
  /** The buyer's number, or one of the store's refusals, which applies until `until`. */
  number: number;
  until: number;
}

/** A buyer who wants a number. */
export interface Applicant {
  readonly request: Inbound;
  readonly user: string;
  /** What the store knows the buyer by. */
  readonly alias: string;
  readonly account: string | undefined;
}

interface JoinerParts {
  readonly sale: Sale;
  readonly terms: RoomTerms;
  readonly sync: RoomSync;
  readonly tickets: Tickets;
  readonly lanes: Lanes;
  readonly invitations: Invitations | undefined;
  readonly ballot: Ballot | undefined;
}

/** Gets buyers their numbers. Every way into the line leads through here. */
export class Joiner {
  /** The steps before the room in the route that sets it up. They run at most once for a request. */
  readonly screen: Screen;
  readonly #room: JoinerParts;
  readonly #host: Host;
  readonly #buyers: LRUCache<string, CachedBuyer>;
  readonly #ip: Field;
  /** A claim of a JWT names the buyer, and unlike a session it is no secret. */
  readonly #userIsPublic: boolean;

  constructor(room: JoinerParts, host: Host) {
    this.screen = host.gateway.screen();
    this.#room = room;
    this.#host = host;
    this.#buyers = host.state.keep(`buyers ${room.sale.name}`, () => new LRUCache({ max: MAX_CACHED_BUYERS }));
    this.#ip = host.field('ip');
    this.#userIsPublic =
      !host.buyers.byAccount && host.fields.userFields.every((name) => longFormOf(name).field.startsWith('jwt.'));
  }

  /** The buyer's number as far as this worker knows, one of the store's refusals, or 0. */
  known(alias: string): number {
    const { sync, sale } = this.#room;
    const cached = this.#buyers.get(alias);
    const isValid = cached !== undefined && cached.epoch === sync.view.mark?.epoch && cached.until > sale.now();
    return isValid ? cached.number : (sync.view.entrants.get(alias) ?? 0);
  }

  /** Finds the buyer's number, or gets them a new one if they have none or it is `spent`. */
  join(applicant: Applicant, spent: Spent | undefined): Eventually<number | NoPlace> {
    const { request, alias, account } = applicant;
    return (
      STORE_REFUSALS.get(this.known(alias)) ??
      andThen(this.screen(request), (refused): Eventually<number | NoPlace> => {
        if (refused) return refused;
        if (account === undefined && this.#host.buyers.isNewVisitor(request)) return 'needs_cookie';
        return this.#ask(applicant, { spent });
      })
    );
  }

  /** Exchanges a number in the general lane for one in the lane of the buyer's invitation. */
  upgrade(applicant: Applicant, number: number): Eventually<number> {
    return andThen(this.#ask(applicant, { replaces: number }), (got) => (typeof got === 'number' ? got : number));
  }

  #ask(applicant: Applicant, former: Pick<Join, 'spent' | 'replaces'>): Eventually<number | NoPlace> {
    const { request, user, alias, account } = applicant;
    const { sale, terms, sync, tickets, lanes, invitations, ballot } = this.#room;
    const { buyers, gateway } = this.#host;
    const brought = invitations?.read(request, alias, sale.now());
    const offered = typeof brought === 'string' ? undefined : brought;
    const lane = lanes.choose(request, buyers.byAccount ? account : user, offered?.lane);
    const invitation = offered?.lane === lane ? offered : undefined;
    const uninvited = typeof brought === 'string' ? (`invitation_${brought}` as const) : 'not_invited';
    if (former.replaces && !invitation) return former.replaces;
    if (lane === undefined && this.known(alias) === NOT_INVITED) return uninvited;

    const asked = sync.join({
      ...former,
      buyer: alias,
      address: terms.per_address ? tickets.alias('address', this.#ip.read(request) ?? '') : '',
      tags: gateway.bans.idsOf(request).map(tagOf),
      lane,
      invitation: invitation && [invitation.id, invitation.uses],
      entry: ballot?.newEntry(this.#userIsPublic ? user : account),
    });
    return andThen(asked, (number) => {
      if (typeof number === 'string') return number;
      if (number === INVITATION_USED) {
        if (invitation) invitations?.noteUsedUp(invitation.id, alias);
        return this.#ask(applicant, former);
      }
      const until = number < 0 ? sale.now() + REFUSAL_TTL_MS : Infinity;
      if (number > 0 || !former.replaces)
        this.#buyers.set(alias, { epoch: sync.view.mark?.epoch ?? '', number, until });
      return number === NOT_INVITED ? uninvited : (STORE_REFUSALS.get(number) ?? number);
    });
  }
}
