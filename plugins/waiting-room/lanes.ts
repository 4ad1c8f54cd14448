import type { Host, Inbound } from 'sluice-gateway/sdk';
import { AccountList } from './account-list.js';
import type { LaneTerms, RoomTerms } from './options.js';
import { GENERAL, type LaneRule } from './store/model.js';
import type { LineView } from './sync/line-view.js';

/** The weight of a share of 100%. */
const WHOLE = 10_000;

interface Lane extends LaneTerms {
  readonly suits: (request: Inbound) => boolean;
  readonly list: AccountList | undefined;
}

/** Lanes without a `share` get equal parts of what the others of their priority leave. */
function rulesOf({ lanes, invitation_only }: RoomTerms): LaneRule[] {
  const all = [...lanes, { name: GENERAL, priority: 0, share: invitation_only ? 0 : undefined }];
  const rules = all.map(({ name, priority, share }) => {
    const shares = all.filter((lane) => lane.priority === priority).map((lane) => lane.share);
    const left = 1 - shares.reduce((sum: number, taken = 0) => sum + taken, 0);
    const part = share ?? left / shares.filter((taken) => taken === undefined).length;
    return { name, priority, weight: Math.max(1, Math.round(WHOLE * part)) };
  });
  return rules.sort((a, b) => b.priority - a.priority);
}

/** Which lane a buyer belongs in, and how the lanes share the passes. */
export class Lanes {
  readonly rules: readonly LaneRule[];
  readonly #lanes: Lane[];
  readonly #fallback: string | undefined;

  constructor(terms: RoomTerms, host: Host) {
    this.rules = rulesOf(terms);
    this.#lanes = terms.lanes.map((lane) => ({
      ...lane,
      suits: host.fields.where(lane.where ?? {}),
      list: lane.accounts && new AccountList(lane.accounts, host),
    }));
    this.#fallback = terms.invitation_only ? undefined : GENERAL;
  }

  async prepare(): Promise<void> {
    await Promise.all(this.#lanes.map(({ list }) => list?.prepare()));
  }

  /** The first lane whose conditions all hold. `invitedTo` is the lane of the buyer's invitation. */
  choose(request: Inbound, id: string | undefined, invitedTo: string | undefined): string | undefined {
    const fits = ({ name, invitation, list, suits }: Lane) =>
      (!invitation || name === invitedTo) && (!list || (id !== undefined && list.has(id))) && suits(request);
    return this.#lanes.find(fits)?.name ?? this.#fallback;
  }

  /** How many will get a pass before this place, from any lane, if all stay and nobody else comes. */
  passesBefore(place: number, view: LineView): number {
    const ahead = view.ahead(place);
    const own = this.rules.find(({ name }) => name === view.laneOf(place)?.name);
    let before = ahead;
    for (const rule of this.rules) {
      const lane = rule === own ? undefined : view.mark?.lanes.find(({ name }) => name === rule.name);
      if (!lane || (own && rule.priority < own.priority)) continue;
      const turns = rule.priority === own?.priority ? Math.round(((ahead + 0.5) * rule.weight) / own.weight) : Infinity;
      before += Math.min(lane.joined - lane.served, turns);
    }
    return before;
  }
}
