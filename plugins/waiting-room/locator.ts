import { type Buyer, type Buyers, type Host, type Inbound, Refusal, refusal, Unreadable } from 'sluice-gateway/sdk';
import { type Applicant, Joiner } from './joiner.js';
import { andThen, type BuyerPlace, type BuyerPosition, type Eventually, isPlaced, type NoPlace } from './position.js';
import type { Room } from './room.js';
import { BAN_BAR_MS, type LineState, laneIndexOf, RUNNING, type Spent, WITHDRAWN } from './store/model.js';
import type { KnownPass } from './sync/line-view.js';
import type { RoomTicket } from './ticket.js';

const BANNED = refusal('blocked');
const NO_PASS: KnownPass = { until: 0, state: RUNNING };

/** Where a buyer asks. Only a poll joins a sale that has sold out, so that refusing its orders stays free. */
type VisitKind = 'poll' | 'route';

interface RoomVisitor {
  readonly request: Inbound;
  readonly kind: VisitKind;
  readonly user: string;
  /** As in a ticket. */
  readonly buyer: string | undefined;
  /** Set once the buyer has been looked up, which a ticket saves until they need a new number. */
  readonly identified?: Buyer;
}

/** Finds the position of a request's buyer, and asks the store only about unknown buyers. */
export class Locator {
  readonly #room: Room;
  readonly #joiner: Joiner;
  readonly #buyers: Buyers;
  readonly #gateway: Host['gateway'];

  constructor(room: Room, host: Host) {
    this.#room = room;
    this.#joiner = new Joiner(room, host);
    this.#buyers = host.buyers;
    this.#gateway = host.gateway;
    // Compiled for `sluice explain` and `sluice check`.
    host.field('user');
  }

  /** Gives the buyer a place if they have none, and counts as a sign that they are still there. */
  visit(request: Inbound, kind: VisitKind): Eventually<BuyerPosition> {
    const { tickets, sale, sync, view } = this.#room;
    const buyers = this.#buyers;
    const user = buyers.sessionOf(request);
    if (user === undefined) return 'no_user';
    const shown = tickets.read(request, user);
    const isOurs = shown !== undefined && shown.epoch === view.mark?.epoch;
    if (this.#gateway.bans.has(request)) {
      if (isOurs) sync.evict(shown.number, Math.ceil(sale.now()) + BAN_BAR_MS);
      return isOurs ? 'evicted' : BANNED;
    }
    // A ticket saves the look-up, also one that was issued before the config had accounts.
    if (!buyers.byAccount || isOurs || (shown && shown.until > sale.now())) {
      return this.#visitAs({ request, kind, user, buyer: shown?.buyer }, shown);
    }
    // A ballot's entrant can always ask for their result.
    const closed = kind === 'poll' && this.#room.ballot ? undefined : this.#closedTo(kind);
    return closed ?? this.#lookUpAndVisit({ request, kind, user });
  }

  /** As `visit`, before a claim. A session may have changed accounts since its ticket was issued, and one pass serves one. */
  async visitToClaim(request: Inbound): Promise<BuyerPosition> {
    const position = await this.visit(request, 'route');
    if (!isPlaced(position) || !position.admitted || !position.buyer) return position;
    const buyer = orReason(await this.#buyers.identify(request));
    const isSame = typeof buyer !== 'string' && this.#room.tickets.alias('buyer', buyer.id ?? '') === position.buyer;
    return isSame ? position : this.#visitAsBuyer({ request, kind: 'route', user: position.user }, buyer);
  }

  /** Whether the request has a ticket of the present line. Like `passOf`, it makes no call and is no sign of life. */
  hasJoined(request: Inbound): boolean {
    const ticket = this.#peek(request)?.ticket;
    return ticket !== undefined && !this.#room.view.evicted.has(ticket.number);
  }

  /** The request's latest pass, by its ticket or by this worker's memory: a buyer who is let in at once has no ticket. */
  passOf(request: Inbound): KnownPass {
    const { tickets, view } = this.#room;
    const { user, ticket } = this.#peek(request) ?? {};
    if (user === undefined) return NO_PASS;
    const remembered = this.#joiner.known(ticket?.buyer ?? tickets.alias('buyer', user));
    return [ticket?.number ?? 0, remembered]
      .filter((number) => number > 0 && !view.evicted.has(number))
      .map((number) => this.#passOf(number, view.placeOf(number), ticket))
      .reduce((latest, pass) => (pass.until > latest.until ? pass : latest), NO_PASS);
  }

  #peek(request: Inbound): { user: string; ticket: RoomTicket | undefined } | undefined {
    const { tickets, view } = this.#room;
    try {
      const user = this.#buyers.sessionOf(request);
      if (user === undefined) return undefined;
      const shown = tickets.read(request, user);
      return { user, ticket: shown?.epoch === view.mark?.epoch ? shown : undefined };
    } catch (error) {
      if (error instanceof Unreadable) return undefined;
      throw error;
    }
  }

  /** A request that the steps before the room refuse costs the shop no look-up. */
  #lookUpAndVisit(visit: Omit<RoomVisitor, 'buyer'>, shown?: RoomTicket): Eventually<BuyerPosition> {
    const { request } = visit;
    const screened = this.#buyers.needsLookup(request) ? this.#joiner.screen(request) : undefined;
    const identified = andThen(screened, (refused) => refused ?? this.#identify(request));
    return andThen(identified, (buyer) => this.#visitAsBuyer(visit, buyer, shown));
  }

  #identify(request: Inbound): Eventually<Buyer | NoPlace> {
    return andThen(this.#buyers.identify(request, 'paced'), orReason);
  }

  #visitAsBuyer(
    visit: Omit<RoomVisitor, 'buyer'>,
    buyer: Buyer | NoPlace,
    shown?: RoomTicket,
  ): Eventually<BuyerPosition> {
    if (typeof buyer === 'string' || buyer instanceof Refusal) return buyer;
    if (buyer.id === undefined) return 'no_user';
    // A ban of the account shows only now that the session has been looked up.
    if (this.#gateway.bans.has(visit.request)) return BANNED;
    const alias = this.#room.tickets.alias('buyer', buyer.id);
    return this.#visitAs({ ...visit, buyer: alias, identified: buyer }, shown?.buyer === alias ? shown : undefined);
  }

  #visitAs(visitor: RoomVisitor, shown: RoomTicket | undefined): Eventually<BuyerPosition> {
    const { view, sale, terms } = this.#room;
    const { mark } = view;
    const now = sale.now();
    if (shown && shown.epoch !== mark?.epoch && shown.until > now) {
      const { text: ticket, ...content } = shown;
      return { ...content, user: visitor.user, ticket, admitted: true, passState: RUNNING, place: undefined };
    }
    if (!mark) return this.#room.over ?? 'store_unavailable';
    const ours = shown?.epoch === mark.epoch ? shown : undefined;
    const held = ours && this.#positionAt(visitor, ours.number, ours, now);
    if (held && !Array.isArray(held)) return held;

    const applicant = this.#applicantOf(visitor);
    const number = this.#joiner.known(applicant.alias);
    const known = number > 0 ? this.#positionAt(visitor, number, ours, now) : held;
    if (known && !Array.isArray(known)) return known;
    const closed = now < (terms.ballot?.opens_at ?? 0) && !mark.closed ? 'not_open' : this.#closedTo(visitor.kind);
    // A ballot's entrant is told their result, also when there is no line to join again.
    if (closed) return known && visitor.kind === 'poll' ? this.#placeAt(visitor, known[0], ours, now) : closed;
    if (this.#buyers.byAccount && !visitor.identified) return this.#lookUpAndVisit(visitor, ours);
    return andThen(this.#joiner.join(applicant, known), (joined) => {
      if (typeof joined !== 'number') return joined;
      const position = this.#positionAt(visitor, joined, ours, sale.now());
      const found = Array.isArray(position) ? this.#placeAt(visitor, joined, ours, sale.now()) : position;
      const hadPass = known !== undefined && known[1] > 0;
      return hadPass ? andThen(found, (at) => (isPlaced(at) ? { ...at, passExpired: true as const } : at)) : found;
    });
  }

  /** Buyers with unpaid holds may return without tickets, so unknown buyers are looked up while any hold remains. */
  #closedTo(kind: VisitKind): 'sold_out' | 'ended' | undefined {
    const { over, sale } = this.#room;
    return sale.reserved > 0 || (over === 'sold_out' && kind === 'poll') ? undefined : over;
  }

  #applicantOf({ request, user, buyer, identified }: RoomVisitor): Applicant {
    return { request, user, account: identified?.account, alias: buyer ?? this.#room.tickets.alias('buyer', user) };
  }

  /** The position of the buyer with this number, unless the number has been spent. */
  #positionAt(
    visitor: RoomVisitor,
    number: number,
    shown: RoomTicket | undefined,
    now: number,
  ): Eventually<BuyerPosition> | Spent {
    const { view, invitations, ballot } = this.#room;
    const barredUntil = view.evicted.get(number);
    if (barredUntil !== undefined) return barredUntil > now ? 'evicted' : [number, 0];
    const position = this.#placeAt(visitor, number, shown, now);
    const { until, passState, place = 0 } = position;
    if (until > 0) return until <= now && passState !== WITHDRAWN ? [number, place] : position;

    if (!invitations || laneIndexOf(number) > 0 || !invitations.isIn(visitor.request)) return position;
    // An entry in a ballot that has closed is worth more than a late place in any lane.
    if (ballot && view.mark?.closed) return position;
    return andThen(this.#upgrade(visitor, number, now), (upgraded) =>
      upgraded === number ? position : this.#placeAt(visitor, upgraded, undefined, now),
    );
  }

  /** The number that the buyer's invitation gets them, or the same one. A lane and a ballot's entry may need the account. */
  #upgrade(visitor: RoomVisitor, number: number, now: number): Eventually<number> {
    const { invitations, tickets } = this.#room;
    const applicant = this.#applicantOf(visitor);
    if (typeof invitations?.read(visitor.request, applicant.alias, now) !== 'object') return number;
    if (!this.#buyers.byAccount || visitor.identified) return this.#joiner.upgrade(applicant, number);
    return andThen(this.#identify(visitor.request), (buyer) => {
      if (typeof buyer === 'string' || buyer instanceof Refusal) return number;
      const isSame = tickets.alias('buyer', buyer.id ?? '') === applicant.alias;
      return isSame ? this.#joiner.upgrade({ ...applicant, account: buyer.account }, number) : number;
    });
  }

  #placeAt({ user, buyer }: RoomVisitor, number: number, shown: RoomTicket | undefined, now: number): BuyerPlace {
    const { view, sync, pace } = this.#room;
    const { epoch } = view.mark as LineState;
    const place = view.placeOf(number);
    const { until, state: passState } = this.#passOf(number, place, shown);
    const wantsPass = until === 0 || passState === WITHDRAWN;
    const isNear = place !== undefined && view.ahead(place) < pace.reach;
    if (wantsPass && isNear && !view.evicted.has(number)) sync.see(place, now);
    const ticket = shown?.number === number && shown.epoch === epoch && shown.until === until ? shown.text : undefined;
    return { user, buyer, epoch, number, until, ticket, admitted: !wantsPass && until > now, passState, place };
  }

  /** A ticket may have a pass that this worker has yet to hear of. */
  #passOf(number: number, place: number | undefined, shown: RoomTicket | undefined): KnownPass {
    const known = (place !== undefined && this.#room.view.passes.get(place)) || NO_PASS;
    return shown?.number === number && shown.until > known.until ? { until: shown.until, state: RUNNING } : known;
  }
}

function orReason(buyer: Buyer | Refusal): Buyer | 'no_user' | 'overloaded' | 'upstream_failed' {
  if (!(buyer instanceof Refusal)) return buyer;
  return buyer.reason === 'no_user' || buyer.reason === 'overloaded' ? buyer.reason : 'upstream_failed';
}
