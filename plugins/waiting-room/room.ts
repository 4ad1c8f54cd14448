import type { Host, Sale } from 'sluice-gateway/sdk';
import { Ballot } from './ballot/ballot.js';
import { Invitations } from './invitations.js';
import { Lanes } from './lanes.js';
import type { RoomTerms } from './options.js';
import { graceFor, Pace, waitForStart } from './pace.js';
import type { BuyerPlace } from './position.js';
import type { RoomRules } from './store/model.js';
import type { LineView } from './sync/line-view.js';
import { RoomSync } from './sync/room-sync.js';
import { Tickets } from './ticket.js';

/** One sale's room under one config: its parts, and what its terms and the stock allow. */
export class Room {
  readonly sale: Sale;
  readonly terms: RoomTerms;
  /** The room's own address. */
  readonly path: string;
  /** Tells this line from the sale's other ones. A sale that is put off gets a new draw, but a ballot keeps its entries. */
  readonly line: string;
  readonly pace: Pace;
  readonly sync: RoomSync;
  readonly view: LineView;
  readonly tickets: Tickets;
  readonly lanes: Lanes;
  readonly invitations: Invitations | undefined;
  readonly ballot: Ballot | undefined;

  constructor(sale: Sale, terms: RoomTerms, host: Host) {
    const { name, startsAt = 0 } = sale;
    this.sale = sale;
    this.terms = terms;
    this.path = `/.sluice/room/${name}`;
    this.line = terms.ballot ? `ballot-${terms.ballot.opens_at}` : String(startsAt);
    this.pace = new Pace(terms.rate);
    this.sync = host.state.keep(`sync ${name} ${this.line}`, () => new RoomSync());
    this.view = this.sync.view;
    this.tickets = new Tickets(name, host);
    this.lanes = new Lanes(terms, host);
    const invited = terms.lanes.filter(({ invitation }) => invitation).map((lane) => lane.name);
    this.invitations = invited.length > 0 ? new Invitations(name, this.path, invited, host) : undefined;
    this.ballot = terms.ballot && new Ballot(name, terms.ballot, this.view, host.state.keyring(`room ${name}`));
    host.buyers.onMove((from, to, account) => {
      const [former, next] = [this.tickets.alias('buyer', from), this.tickets.alias('buyer', to)];
      const sealed = account && this.ballot?.sealFor(next, account);
      this.sync.move(sealed ? [former, next, sealed] : [former, next]);
    });
  }

  /** The most unused passes that may be out. Units that have come back get no margin, so that nobody races for them. */
  get allowed(): number {
    const { state, available } = this.sale;
    const margin = (this.view.mark?.round ?? 1) > 1 ? 0 : this.terms.margin;
    // The subtraction keeps 10 × 1.1 from being rounded up to 12.
    return state === 'open' ? Math.ceil(available * (1 + margin) - 1e-6) : 0;
  }

  /** Why there is no unit to wait for at present, if so. */
  get over(): 'sold_out' | 'ended' | undefined {
    const { state } = this.sale;
    return state === 'sold_out' || state === 'ended' ? state : undefined;
  }

  /** Every unit is sold or held. */
  get isOut(): boolean {
    const { state } = this.sale;
    return state === 'sold_out' || state === 'all_held';
  }

  /** Whether the buyer is waiting for the draw, or in a ballot for the sale's start. */
  isEarly({ place }: BuyerPlace): boolean {
    return place === undefined || (this.ballot !== undefined && this.sale.state === 'not_started');
  }

  /** Seconds until a buyer without a pass should ask again. */
  wait(position: BuyerPlace): number {
    const { place } = position;
    if (place === undefined) return this.waitFor(this.#closesAt);
    return this.isEarly(position) ? this.waitFor(this.sale.startsAt ?? 0) : this.pace.wait(this.view.ahead(place));
  }

  /** Seconds until the next poll of a buyer for whom nothing happens before this time. */
  waitFor(time: number): number {
    return waitForStart(time - this.sale.now(), this.view.total('joined'));
  }

  /** The buyer has got a unit. Returns a ticket that lasts as long as its hold. */
  bought(position: BuyerPlace): string {
    const { user, buyer, epoch, number, place } = position;
    const until = Math.max(position.until, Math.ceil(this.sale.now()) + this.sale.hold);
    if (place !== undefined) this.sync.bought(place, until);
    // The store should hear that the stock has run out before any of it comes back.
    if (this.isOut) void this.sync.run();
    return this.tickets.issue(user, { epoch, number, until, buyer });
  }

  rules(): RoomRules {
    const { rate, pass, per_address = 0, invitation_only } = this.terms;
    const { skipRate: skip_rate, reach } = this.pace;
    return {
      ...{ closes_at: this.#closesAt, rate, skip_rate, reach, grace: graceFor(this.view.total('joined')) },
      ...{ allowed: this.allowed, available: this.sale.available, out: this.isOut },
      ...{ pass, per_address, lanes: this.lanes.rules, invitation_only },
    };
  }

  get #closesAt(): number {
    return this.terms.ballot?.closes_at ?? this.sale.startsAt ?? 0;
  }
}
