import ipaddr from 'ipaddr.js';
import {
  type AdminCall,
  AdminProblem,
  type AdminRoute,
  type BoardEntry,
  duration,
  type Host,
  type Key,
  oneOrMore,
  parsed,
  readInput,
  z,
} from 'sluice-gateway/sdk';
import type { Ban } from './bans.js';
import { ID, nameOf, Subject } from './subject.js';
import type { WorkerState } from './worker-state.js';

const text = z.union([z.string().min(1), z.number().transform(String)], 'expected text');

const newBan = z
  .strictObject({
    id: z.string().regex(ID, 'expected an id from /v1/limits/top').optional(),
    by: oneOrMore(z.string()).optional(),
    value: oneOrMore(text).optional(),
    for: duration(),
  })
  .refine(
    ({ id, by, value }) => (id ? !by && !value : by && by.length === value?.length),
    'expected "id", or "by" with a "value" for each field',
  );

const listing = (defaultLimit: number) =>
  z.strictObject({
    limit: parsed('a whole number from 1 to 10000', (written) =>
      /^(?:[1-9]\d{0,3}|10000)$/.test(written) ? Number(written) : undefined,
    ).default(defaultLimit),
  });

const time = z.string().meta({ format: 'date-time' });
const described = z.object({ id: z.string(), by: z.array(z.string()).nullable(), value: z.string().nullable() });
const banSchema = described.extend({ limit: z.string().nullable(), since: time, until: time });
const topKeySchema = described.extend({
  limit: z.string(),
  requests: z.number(),
  refused: z.number(),
});

const shown = ({ key, value, at, until = at }: BoardEntry<Ban>) => ({
  id: key,
  ...value,
  since: new Date(at).toISOString(),
  until: new Date(until).toISOString(),
});

/** `keys` has the fields of every limit, by `nameOf`. */
export function adminRoutes(host: Host, { bans, topKeys }: WorkerState, keys: ReadonlyMap<string, Key>): AdminRoute[] {
  const { board } = bans;
  const { clock, log } = host;

  function describe(by: string[], values: string[]) {
    const key = keys.get(nameOf(by));
    if (!key) {
      const known = [...keys.keys()].join(', ') || 'none';
      throw new AdminProblem(400, 'bad_request', `No limit counts by those fields. Those in use: ${known}.`);
    }
    const asCounted = values.map((value, index) => (by[index] === 'ip' ? addressKey(value) : value));
    return new Subject(by).describe(key.of(asCounted), host);
  }

  function banWithId(id: string) {
    const entry = board.get(id) && [...board.entries()].find(({ key }) => key === id);
    return entry ? shown(entry) : null;
  }

  async function add(input: unknown, call: AdminCall) {
    const { id: given, by = [], value = [], for: lifetime } = readInput(newBan, input);
    const now = board.now();
    const seen = given ? topKeys.entries(clock.now()).find(({ id }) => id === given) : describe(by, value);
    const id = seen?.id ?? (given as string);
    const ban = { by: seen?.by ?? null, value: seen?.value ?? null, limit: null };
    call.changed({ target: `ban ${id}`, before: banWithId(id) });
    const result = await board.set(id, ban, lifetime);
    if (result === 'full') throw new AdminProblem(503, 'overloaded', 'There is no room for more bans.');
    log.info({ id, by: ban.by }, 'ban added');
    const after = shown({ key: id, value: ban, at: now, until: now + lifetime });
    call.changed({ after });
    return { ...after, shared: result === 'shared' };
  }

  async function lift(id: string, call: AdminCall) {
    if (!board.get(id)) throw new AdminProblem(404, 'not_found', 'There is no such ban.');
    call.changed({ target: `ban ${id}`, before: banWithId(id) });
    const result = await board.set(id, undefined);
    log.info({ id }, 'ban lifted');
    return { id, shared: result === 'shared' };
  }

  function list(input: unknown) {
    const { limit } = readInput(listing(100), input);
    const all = [...board.entries()].sort((a, b) => b.at - a.at);
    return { bans: all.slice(0, limit).map(shown), total: all.length };
  }

  /** A ban of an address, or by several fields, cannot be told from a buyer's id. */
  function bansOf(buyer: string) {
    const namesBuyer = ['user', 'account', ...host.fields.userFields].map((field) => nameOf([field]));
    const ids = namesBuyer.filter((field) => keys.has(field)).map((field) => describe([field], [buyer]).id);
    return { bans: [...new Set(ids)].flatMap((id) => banWithId(id) ?? []) };
  }

  const top = (input: unknown) => ({
    keys: topKeys.entries(clock.now()).slice(0, readInput(listing(20), input).limit),
  });

  return [
    {
      ...{ method: 'GET', path: '/v1/limits/top', summary: "This gateway's busiest keys", query: listing(20) },
      answer: z.object({ keys: z.array(topKeySchema) }),
      handle: (_params, input) => top(input),
    },
    {
      ...{ method: 'GET', path: '/v1/bans', summary: 'The bans, newest first', query: listing(100) },
      answer: z.object({ bans: z.array(banSchema), total: z.int() }),
      handle: (_params, input) => list(input),
    },
    {
      ...{ method: 'GET', path: '/v1/buyers/:id/bans', summary: "One buyer's bans" },
      answer: z.object({ bans: z.array(banSchema) }),
      handle: ({ id = '' }) => bansOf(id),
    },
    {
      ...{ method: 'POST', path: '/v1/bans', summary: 'Ban a key on every gateway', body: newBan },
      answer: banSchema.extend({ shared: z.boolean() }),
      handle: (_params, input, call) => add(input, call),
    },
    {
      ...{ method: 'DELETE', path: '/v1/bans/:id', summary: 'Lift a ban' },
      answer: z.object({ id: z.string(), shared: z.boolean() }),
      handle: ({ id = '' }, _input, call) => lift(id, call),
    },
  ];
}

/** The `ip` field of a client at this address. */
function addressKey(written: string): string {
  const plain = written.replace(/(?<=:.*)\/64$/, '');
  if (!ipaddr.IPv4.isValidFourPartDecimal(plain) && !ipaddr.IPv6.isValid(plain)) {
    throw new AdminProblem(400, 'bad_request', 'value: expected one address. Ranges belong in a block list.');
  }
  const address = ipaddr.process(plain);
  if (address.kind() === 'ipv4') return address.toString();
  return `${ipaddr.IPv6.networkAddressFromCIDR(`${address}/64`)}/64`;
}
