import { type Board, type Buyers, type Host, type Inbound, Refusal } from 'sluice-gateway/sdk';
import type { BuyerPlace } from './position.js';
import type { Room } from './room.js';
import { movedMarker } from './store/model.js';

/** The latest claims that are kept for one pass. Those that have no units are dropped first, before each new one. */
const MAX_CLAIMS = 20;

/**
 * Keeps a pass to one buyer. Holds and places follow a guest to each new session, while the old session keeps its ticket
 * and has its whole limit again. Unchecked, one pass would take units for any number of sessions.
 */
export class PassOwners {
  readonly #room: Room;
  readonly #buyers: Buyers;
  /** The ids of the claims that were made with each pass. */
  readonly #claims: Board<string[]>;

  constructor(room: Room, host: Host) {
    this.#room = room;
    this.#buyers = host.buyers;
    this.#claims = host.fleet.board('room-claims');
  }

  noteClaims(pass: BuyerPlace, ids: readonly string[]): void {
    this.#keep(pass, [...new Set([...this.#claimsOf(pass), ...ids])].slice(-MAX_CLAIMS));
  }

  /** Whether another buyer has taken over the request's pass, or has units that were claimed with it. */
  async servesAnother(request: Inbound, pass: BuyerPlace): Promise<boolean> {
    const ids = this.#claimsOf(pass);
    if (ids.length === 0 && !pass.buyer) return false;
    const buyer = await this.#buyers.identify(request);
    // The claim will be refused for that.
    if (buyer instanceof Refusal || buyer.id === undefined) return false;
    if (buyer.account === undefined && (await this.#hasMoved(pass))) return true;

    const claims = await this.#room.sale.claimsById(ids, buyer.id);
    const spent = claims.filter(({ units }) => units === 0).map(({ id }) => id);
    const standing = this.#claimsOf(pass).filter((id) => !spent.includes(id));
    if (spent.length > 0) this.#keep(pass, standing);
    return claims.some(({ units, isOwn }) => units > 0 && !isOwn);
  }

  /** A buyer's number is also missing after Redis has lost data, and their pass then stays valid. */
  async #hasMoved({ buyer, epoch, number }: BuyerPlace): Promise<boolean> {
    const { sync, view } = this.#room;
    if (!buyer || epoch !== view.mark?.epoch) return false;
    const [own, moved] = await Promise.all([sync.lookUp(buyer), sync.lookUp(movedMarker(number))]);
    return moved === number && own !== number;
  }

  #claimsOf(pass: BuyerPlace): string[] {
    return this.#claims.get(keyOf(pass)) ?? [];
  }

  /** For longer than the pass can last before it is used again. */
  #keep(pass: BuyerPlace, ids: string[]): void {
    const { sale, terms } = this.#room;
    void this.#claims.set(keyOf(pass), ids, Math.max(pass.until - sale.now(), terms.pass) + sale.hold);
  }
}

const keyOf = ({ epoch, number }: BuyerPlace): string => `${epoch}.${number}`;
