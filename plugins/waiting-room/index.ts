import { definePlugin, type Host, OptionError, type Sale, type Step } from 'sluice-gateway/sdk';
import { adminRoutes } from './admin.js';
import { Answers } from './answers.js';
import { documentServer } from './ballot/document.js';
import { addGauges } from './figures.js';
import { door, guard, guardClaims } from './guard.js';
import { lifecycleOf } from './lifecycle.js';
import { Locator } from './locator.js';
import { checkAgreement, type RoomOptions, type RoomTerms, schema, termsOf } from './options.js';
import { WaitingPage } from './page.js';
import { PassOwners } from './pass-owners.js';
import { andThen } from './position.js';
import { Room } from './room.js';
import { WITHDRAWN } from './store/model.js';
import { TEXTS } from './texts.js';

/** A room is no check that another room's buyers have to pass. */
const chain = { screens: false };

interface RoomSetup {
  room: Room;
  /** The route whose entry set the room up. */
  route: string;
  /** By the option `guard`. */
  handlers: Record<RoomTerms['guard'], Step['onRequest']>;
}

function saleInFile(name: string, { ledger }: Host): Sale {
  try {
    return ledger.sale(name);
  } catch (error) {
    throw new OptionError(`${(error as Error).message}; a room needs a sale of this file, not one from the admin API`);
  }
}

function setUp(options: RoomOptions, host: Host, rooms: Map<string, RoomSetup>): Step {
  const sale = saleInFile(options.sale, host);
  const room = new Room(sale, termsOf(options, sale, host), host);
  const locator = new Locator(room, host);
  const answers = new Answers(room, new WaitingPage(room.path, host, room.terms));
  const parts = { room, locator, answers, owners: new PassOwners(room, host), passes: new WeakMap() };
  const handlers = { route: guard(parts), claims: guardClaims(parts) };
  rooms.set(options.sale, { room, route: host.route, handlers });

  sale.door = door(parts, host.buyers);
  sale.passUntil = (request) => {
    const pass = locator.passOf(request);
    return pass.state === WITHDRAWN ? 0 : pass.until;
  };
  host.gateway.endpoint('room', (request) =>
    request.path === room.path
      ? andThen(locator.visit(request, 'poll'), (position) => answers.poll(request, position))
      : undefined,
  );
  if (room.ballot) host.gateway.endpoint('room', documentServer(room, room.ballot));
  const allRooms = () => [...rooms.values()].map((setup) => setup.room);
  for (const route of adminRoutes(allRooms, host)) host.gateway.admin(route);
  addGauges(host, room);

  return {
    onRequest: handlers[options.guard],
    chain,
    hasJoined: (request) => locator.hasJoined(request),
    ...lifecycleOf(room, host),
  };
}

export default definePlugin({
  name: 'waiting-room',
  schema,
  texts: TEXTS,
  create(options, host) {
    const rooms = host.state.perConfig('rooms', () => new Map<string, RoomSetup>());
    const first = rooms.get(options.sale);
    if (!first) return setUp(options, host, rooms);
    checkAgreement(options, first.room.terms, first.route);
    return { onRequest: first.handlers[options.guard], chain };
  },
});
