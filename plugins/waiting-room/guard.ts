import {
  type Buyers,
  type Inbound,
  type ReadonlyHeaders,
  Refusal,
  type Sale,
  type Step,
  type Watcher,
} from 'sluice-gateway/sdk';
import type { Answers } from './answers.js';
import type { Locator } from './locator.js';
import type { PassOwners } from './pass-owners.js';
import { andThen, type BuyerPlace, isPlaced } from './position.js';
import type { Room } from './room.js';
import { isUsed } from './store/model.js';

/** The parts of a room that its guards and its door share. */
export interface GuardParts {
  readonly room: Room;
  readonly locator: Locator;
  readonly answers: Answers;
  readonly owners: PassOwners;
  /** The passes that the door has seen, by their requests. */
  readonly passes: WeakMap<Inbound, BuyerPlace>;
}

/**
 * Lets only buyers with a pass continue, except while the sale's product is an ordinary one. A withdrawn pass still
 * opens the route, and is stopped at the door.
 */
export const guard =
  (parts: GuardParts): Step['onRequest'] =>
  (request) => {
    const { room, locator, answers } = parts;
    if (room.sale.passes) return undefined;
    return andThen(locator.visit(request, 'route'), (position) =>
      isPlaced(position) && position.until > room.sale.now()
        ? watchForPurchase(parts, request, position)
        : answers.refuse(request, position),
    );
  };

/**
 * Stops buyers without a pass who reach the stock by another route, or with a cart filled before the sale. It also keeps
 * units that have come back from passes that were given before.
 */
export function door({ room, locator, answers, owners, passes }: GuardParts, buyers: Buyers): Sale['door'] {
  const { sale, view, ballot } = room;

  /** A ballot's other units are promised to other winners, so a winner can only go on with the hold that they have. */
  async function mayClaimAgain(request: Inbound, round: number): Promise<boolean> {
    // The claim is bound to fail, and its own refusal says more.
    if (sale.refuses(1)) return true;
    if (view.mark?.out || round < (view.mark?.round ?? 1)) return false;
    if (!ballot) return true;
    const buyer = await buyers.identify(request);
    return !(buyer instanceof Refusal) && buyer.id !== undefined && sale.holds(buyer.id);
  }

  return async (request) => {
    let position = await locator.visitToClaim(request);
    const isWithdrawn = isPlaced(position) && !position.admitted && position.until > sale.now();
    if (isWithdrawn && sale.state === 'all_held') return sale.refuses(1) ?? answers.refuse(request, position);
    // A unit has just come back, perhaps from this buyer's own rejected order. The store has yet to say whose it is.
    if (isWithdrawn && view.mark?.out && sale.state === 'open') {
      await room.sync.run();
      position = await locator.visitToClaim(request);
    }
    if (!isPlaced(position) || !position.admitted) return answers.refuse(request, position);
    if (isUsed(position.passState) && !(await mayClaimAgain(request, position.passState))) return answers.passUsed;
    if (await owners.servesAnother(request, position)) return answers.passUsed;
    passes.set(request, position);
    return undefined;
  };
}

/** For a route that other products share. It leaves refusing to the door, and marks the passes that are used there. */
export const guardClaims =
  (parts: GuardParts): Step['onRequest'] =>
  (request) =>
    watchForPurchase(parts, request);

/**
 * Extends the pass of a buyer whose claim the shop has not rejected, so that they can still pay for the unit. The door's
 * pass counts before the one that opened the route, since only the door knows of a session that has changed accounts.
 */
function watchForPurchase({ room, owners, passes }: GuardParts, request: Inbound, shown?: BuyerPlace): Watcher {
  const isOurs = (id: string) => id.startsWith(`${room.sale.name}.`);
  let ticket: string | undefined;
  const markUsed = (headers: ReadonlyHeaders) => {
    const pass = passes.get(request) ?? shown;
    if (!pass || ticket) return;
    const claims = headers.all('sluice-claim').join().split(/,\s*/).filter(isOurs);
    if (claims.length === 0) return;
    owners.noteClaims(pass, claims);
    ticket = room.bought(pass);
  };
  const note = (status: number, headers: ReadonlyHeaders) => {
    if (status < 400 || status >= 500) markUsed(headers);
  };
  return {
    onHead(status, headers) {
      note(status, request.outgoing);
      if (!ticket) return;
      headers.append('Set-Cookie', room.tickets.cookie(request, ticket));
      headers.set('Room-Ticket', ticket);
    },
    // The gateway itself answers a queued order, so its buyer gets the extended ticket only by polling.
    instead: (status, headers) => void note(status, headers),
    onEnd({ delivery }) {
      if (delivery === 'unknown') markUsed(request.outgoing);
    },
  };
}
