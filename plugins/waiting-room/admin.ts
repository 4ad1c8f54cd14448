import { type AdminCall, AdminProblem, type AdminRoute, count, type Host, readInput, z } from 'sluice-gateway/sdk';
import { ballotSchema, buyerSchema, resultsSchema, roomSchema } from './admin-schemas.js';
import type { Ballot } from './ballot/ballot.js';
import { statsOf } from './figures.js';
import type { Room } from './room.js';
import { GENERAL, isUsed, LANE_SPAN, WITHDRAWN, withinLane } from './store/model.js';

const resultsQuery = z.strictObject({
  lane: z.string().default(GENERAL),
  after: count(0).default(0),
  limit: count(1, 10_000).default(100),
});

const notFound = (detail: string) => new AdminProblem(404, 'not_found', detail);
const unavailable = (detail = "The room's store does not answer.") =>
  new AdminProblem(503, 'store_unavailable', detail);

function ballotOf({ ballot }: Room): Ballot {
  if (!ballot) throw notFound('That room has no ballot.');
  return ballot;
}

function stateOf({ view, sale }: Room, number: number): string {
  if (view.evicted.has(number)) return 'evicted';
  const pass = view.passes.get(view.placeOf(number) ?? 0);
  if (!pass || pass.state === WITHDRAWN) return 'waiting';
  return isUsed(pass.state) ? 'bought' : pass.until > sale.now() ? 'admitted' : 'expired';
}

function passUntil({ view }: Room, number: number): string | undefined {
  const pass = view.evicted.has(number) ? undefined : view.passes.get(view.placeOf(number) ?? 0);
  return pass && pass.state !== WITHDRAWN ? new Date(pass.until).toISOString() : undefined;
}

const entryOf = (room: Room, ballot: Ballot, number: number) => ({
  ...ballot.factsOf(number),
  result: ballot.resultOf(number, room.sale.now()),
  pass_until: passUntil(room, number),
});

function resultsOf(room: Room, input: unknown) {
  const { lane, after, limit } = readInput(resultsQuery, input);
  const { view } = room;
  const ballot = ballotOf(room);
  const index = view.mark?.lanes.findIndex(({ name }) => name === lane) ?? -1;
  if (index < 0) throw notFound('That room has no such lane.');
  if (!view.mark?.seed) throw new AdminProblem(409, 'not_drawn', 'The ballot has not been drawn yet.');
  const total = view.mark.lanes[index]?.drawn ?? 0;
  const length = Math.max(0, Math.min(limit, total - after));
  const numbers = Array.from({ length }, (_, offset) => view.numberAt(index * LANE_SPAN + after + offset + 1));
  return { results: numbers.map((number) => entryOf(room, ballot, number)), total };
}

/** The routes of all the config's rooms. */
export function adminRoutes(rooms: () => Room[], { buyers, log }: Host): AdminRoute[] {
  async function roomOf(sale: string | undefined): Promise<Room> {
    const room = rooms().find((candidate) => candidate.sale.name === sale);
    if (!room) throw notFound('That sale has no waiting room.');
    await room.sync.settle();
    if (!room.sync.reachable) throw unavailable();
    return room;
  }

  /** `id` is an account's id, a value of `user`, or the id of a ballot's entry. */
  async function findBuyer({ ballot, view, tickets, sync }: Room, id: string) {
    const entrant = view.entries.get(ballot?.numberWithId(id) ?? 0)?.buyer;
    const ids = buyers.byAccount ? [buyers.idOfAccount(id), id] : [id];
    for (const alias of entrant ? [entrant] : ids.map((name) => tickets.alias('buyer', name))) {
      const number = await sync.lookUp(alias);
      if (typeof number === 'string') throw unavailable();
      if (number > 0) return { alias, number };
    }
    throw notFound('That buyer has no place in the room.');
  }

  /** With `eviction`, it first takes the buyer's place away. */
  async function buyerRoute({ sale, id = '' }: Readonly<Record<string, string>>, eviction?: AdminCall) {
    const room = await roomOf(sale);
    const { view, sync, ballot, terms } = room;
    const { alias, number } = await findBuyer(room, id);
    if (eviction) {
      // The buyer is named by their number in the line, since the audit log must not have their id.
      const [target, lane] = [`room ${sale}, number ${withinLane(number)}`, view.laneOf(number)?.name];
      eviction.changed({ target, before: { state: stateOf(room, number), lane }, after: { state: 'evicted', lane } });
      sync.evict(number, Math.ceil(room.sale.now()) + terms.pass);
      await sync.settle();
      if (!view.evicted.has(number)) throw unavailable('The eviction will take effect when the store is back.');
      log.info({ sale, number }, 'buyer evicted');
    }
    const place = view.placeOf(number);
    const entered = view.entrants.get(alias);
    return {
      ...{ sale, state: stateOf(room, number), lane: view.laneOf(number)?.name, place: place && withinLane(place) },
      ...{ pass_until: passUntil(room, number), ballot: ballot && entered && entryOf(room, ballot, entered) },
    };
  }

  const list = () => Promise.all(rooms().map((room) => room.sync.settle().then(() => statsOf(room))));
  const buyer = { path: '/v1/rooms/:sale/buyers/:id', answer: buyerSchema };
  return [
    { method: 'GET', path: '/v1/rooms', summary: 'The waiting rooms', answer: z.array(roomSchema), handle: list },
    { ...buyer, method: 'GET', summary: "A buyer's place and pass", handle: (params) => buyerRoute(params) },
    {
      ...{ ...buyer, method: 'DELETE', summary: "Take away a buyer's place and pass" },
      handle: (params, _input, call) => buyerRoute(params, call),
    },
    {
      ...{ method: 'GET', path: '/v1/rooms/:sale/ballot', summary: "A ballot's public document", answer: ballotSchema },
      handle: async ({ sale }) => ballotOf(await roomOf(sale)).document(),
    },
    {
      ...{ method: 'GET', path: '/v1/rooms/:sale/ballot/results', summary: "A page of a ballot's results" },
      ...{ query: resultsQuery, answer: resultsSchema },
      handle: async ({ sale }, input) => resultsOf(await roomOf(sale), input),
    },
  ];
}
