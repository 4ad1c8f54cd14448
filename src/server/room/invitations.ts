import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { unknown } from '../../config/problems.js';
import { OperatorError } from '../../lib/errors.js';
import { type Keyring, signInvitation } from '../../sdk/index.js';
import { keyringFor } from '../plugins/keyring.js';
import type { LoadedRoutes } from '../plugins/loaded-routes.js';

const PLUGIN = 'waiting-room';

export interface InvitationTerms {
  /** It may be left out if only one lane takes invitations. */
  lane?: string;
  uses: number;
  expires?: number;
  /** The shop's public address. Without it, a link is a path. */
  url?: URL;
  /** The path to which the room sends a buyer who is let in. */
  next?: string;
}

/** What matters here of the plugin's options. */
interface RoomWithLanes {
  sale: string;
  lanes?: readonly { name: string; invitation?: boolean }[];
}

function invitedLane({ routes }: LoadedRoutes, sale: string, wanted: string | undefined): string {
  const rooms = routes.flatMap(({ chain }) =>
    chain.filter(({ plugin }) => plugin === PLUGIN).map(({ options }) => options as RoomWithLanes),
  );
  const room = rooms.find((room) => room.sale === sale);
  if (rooms.length === 0) throw new OperatorError('the config has no waiting room');
  if (!room) throw new OperatorError(unknown('room', sale, [...new Set(rooms.map(({ sale }) => sale))]));
  const lanes = (room.lanes ?? []).filter(({ invitation }) => invitation).map(({ name }) => name);
  if (lanes.length === 0) throw new OperatorError(`the room of ${sale} has no lane with "invitation: true"`);
  const lane = wanted ?? (lanes.length === 1 ? lanes[0] : undefined);
  if (lane !== undefined && lanes.includes(lane)) return lane;
  throw new OperatorError(`expected --lane with a lane that takes invitations: ${lanes.join(', ')}`);
}

/** Makes links into one lane of a room. Nothing is stored: a gateway knows a link by its signature. */
export class Inviter {
  readonly #keyring: Keyring;
  readonly #lane: string;
  readonly #path: string;
  readonly #terms: InvitationTerms;

  constructor(routes: LoadedRoutes, sale: string, terms: InvitationTerms) {
    const { config } = routes;
    this.#lane = invitedLane(routes, sale, terms.lane);
    // A secret that was made here might not be the gateway's, and every link would then be invalid.
    if (config.secret === undefined && !existsSync(join(config.stateDir, 'secret')))
      throw new OperatorError('links are signed with the top-level "secret", and the config has none');
    this.#keyring = keyringFor(config, `${PLUGIN} room ${sale}`);
    this.#path = `${terms.url?.origin ?? ''}/.sluice/room/${sale}`;
    this.#terms = terms;
  }

  /** A buyer always gets the same invitation, so sending a list again gives nobody a second place. */
  link(buyer?: string): string {
    const { uses, expires, next } = this.#terms;
    const lane = this.#lane;
    const id =
      buyer === undefined ? randomBytes(12).toString('base64url') : this.#keyring.sign(`invitee ${lane} ${buyer}`);
    const invite = signInvitation(this.#keyring, { lane, id, uses, expires });
    return `${this.#path}?${new URLSearchParams({ ...(next && { next }), invite })}`;
  }
}
