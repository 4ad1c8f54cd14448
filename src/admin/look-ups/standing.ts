import pLimit from 'p-limit';
import { z } from 'zod';
import { within } from '../../lib/deadline.js';
import { type AdminCall, AdminProblem, type AdminRoute } from '../../sdk/index.js';
import { readableAt } from '../roles.js';
import { type AnswerGap, gapOf } from './gaps.js';

// A buyer's places and bans belong to plugins, so they are asked of those plugins' own routes.

const ROOMS = '/v1/rooms';
const PLACE = '/v1/rooms/:sale/buyers/:id';
const BANS = '/v1/buyers/:id/bans';

const ROOMS_AT_ONCE = 16;
const TIMEOUT_MS = 3000;

export const standingSchema = z.object({
  places: z.array(z.looseObject({ sale: z.string(), state: z.string() })).describe(`Each as ${PLACE} gives it`),
  bans: z.array(z.looseObject({ id: z.string() })).describe('Each as /v1/bans gives it'),
});

type BuyerStanding = z.output<typeof standingSchema> & { gaps: AnswerGap[] };

/** `ids` are the spellings of one buyer's id. A gateway that `isCutOff` from Redis may lack the latest bans. */
export async function standingOf(
  routes: readonly AdminRoute[],
  ids: string[],
  { call, isCutOff }: { call: AdminCall; isCutOff: boolean },
): Promise<BuyerStanding> {
  const timeIsUp = AbortSignal.timeout(TIMEOUT_MS);
  const standing: BuyerStanding = { places: [], bans: [], gaps: [] };

  /** Undefined if no plugin has the route, or it finds nothing. */
  async function get<T>(path: string, params: Record<string, string> = {}): Promise<T | undefined> {
    const route = readableAt(routes, path, call.caller);
    try {
      timeIsUp.throwIfAborted();
      return (await within(TIMEOUT_MS, Promise.resolve(route?.handle(params, {}, call)))) as T | undefined;
    } catch (error) {
      if (error instanceof AdminProblem && error.status === 404) return undefined;
      throw error;
    }
  }

  async function addPlaces() {
    const unanswered: string[] = [];
    const asks = ((await get<{ sale: string }[]>(ROOMS)) ?? []).flatMap(({ sale }) => ids.map((id) => ({ sale, id })));
    const places = await pLimit(ROOMS_AT_ONCE).map(asks, (ask) =>
      get<BuyerStanding['places'][number]>(PLACE, ask).catch(() => void unanswered.push(ask.sale)),
    );
    standing.places = places.filter((place) => place !== undefined);
    if (unanswered.length > 0) standing.gaps.push(gapOf('places', 'store_unavailable', unanswered));
  }

  async function addBans() {
    const answers = await Promise.all(ids.map((id) => get<Pick<BuyerStanding, 'bans'>>(BANS, { id })));
    standing.bans = answers.flatMap((answer) => answer?.bans ?? []);
    if (isCutOff && answers[0]) standing.gaps.push(gapOf('bans', 'store_unavailable'));
  }

  await Promise.all([
    addPlaces().catch(() => standing.gaps.push(gapOf('places', 'store_unavailable'))),
    addBans().catch(() => standing.gaps.push(gapOf('bans', 'store_unavailable'))),
  ]);
  return standing;
}
