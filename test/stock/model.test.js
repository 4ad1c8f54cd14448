import { deepEqual, equal, ok } from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { audit } from '../../dist/src/stock/audit.js';
import { openEmbedded } from '../../dist/src/stock/embedded/open.js';
import { availableIn } from '../../dist/src/stock/model.js';
import { Recovery } from '../../dist/src/stock/redis/recovery.js';
import { RedisStore } from '../../dist/src/stock/redis/store.js';
import { journalFolder } from '../../dist/src/stock/state-dir.js';
import { startRedis } from '../support/redis.js';
import { scratchFolder } from '../support/scratch.js';
import { manualClock } from '../support/wait.js';

const PER_USER = 3;
const quiet = { debug() {}, info() {}, warn() {}, error() {} };

const buyer = fc.constantFrom('ann', 'bob', 'cat');
const attempt = fc.constantFrom('try-1', 'try-2');
/** Stands for one of the claims so far, or the next. */
const which = fc.nat(30);
const op = (name, weight, fields = {}) => ({ weight, arbitrary: fc.record({ op: fc.constant(name), ...fields }) });
const rarely = (value) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 9 }, value);
const milliseconds = fc.constantFrom(100, 400, 1000);

const action = fc.oneof(
  op('claim', 30, {
    ...{
      buyer,
      quantity: fc.constantFrom(1, 1, 1, 2, 3),
      hold: milliseconds,
      within: fc.option(milliseconds, { nil: undefined, freq: 2 }),
    },
    ...{ starts_in: rarely(fc.constantFrom(0, 1)), ends_in: rarely(fc.constantFrom(0, 1)) },
  }),
  op('pay', 14, { buyer, attempt, within: milliseconds }),
  op('unpay', 5, { buyer, attempt }),
  op('renew', 3, { which, hold: milliseconds }),
  op('doubt', 5, { which, attempt: fc.option(attempt) }),
  op('confirm', 10, { which }),
  op('undo', 5, { which }),
  op('release', 12, { which, refund: fc.boolean() }),
  op('pause', 2, { paused: fc.constantFrom(true, false, false) }),
  op('restock', 2, { stock: fc.nat(7) }),
  op('open', 2, { stock: fc.nat(7) }),
  op('status', 2),
  op('archive', 1),
  op('purge', 1),
  op('wait', 14, { milliseconds }),
  op('repeat', 8, { which }),
);

const server = await startRedis(t);
const clock = manualClock();
const folders = { embedded: scratchFolder(t), redis: scratchFolder(t) };
const config = { url: new URL(server.url), prefix: 'model:', min_replicas: 0 };
const redis = new RedisStore({
  config,
  stateDir: folders.redis,
  log: quiet,
  clock,
  gateway: { name: 'a', address: 'a' },
});
await redis.start([]);
let embedded = await openEmbedded(folders.embedded, clock, quiet);
t.teardown(() => Promise.all([redis.close(), embedded.close()]));

const plain = (value) => JSON.parse(JSON.stringify(value));
const comparable = ({ format, nonce, generation, ...status }) => plain(status);
const byId = (claims) => plain(claims).sort((a, b) => a.id.localeCompare(b.id));
const unitsOf = (claims) =>
  claims.reduce((sum, claim) => sum + (/^(held|in_doubt|sold)$/.test(claim.state) ? claim.quantity : 0), 0);

/** The moves that the design allows a claim. One step can make two: time's, and then the command's. */
const MOVES = {
  undefined: ['held', 'released'],
  held: ['in_doubt', 'sold', 'expired', 'released', 'refund_due'],
  in_doubt: ['held', 'sold', 'released'],
  expired: ['held', 'sold', 'released', 'refund_due'],
  released: ['sold', 'refund_due'],
  sold: ['refunded'],
  refund_due: ['refunded'],
  refunded: [],
};

/** What must hold whatever both stores say. */
function checkRules(command, before, after) {
  ok(audit(after).ok, 'the counters are the sum of the claims');
  const taken = unitsOf(after.claims);
  ok(taken <= after.status.stock || taken <= unitsOf(before.claims), 'nothing is taken beyond the stock');
  if (!after.status.archived)
    equal(availableIn(after.status), Math.max(0, after.status.stock - taken), 'no unit is stranded');
  for (const claim of after.claims) {
    const old = before.claims.find(({ id }) => id === claim.id);
    ok(unitsOf(after.claims.filter(({ buyer }) => buyer === claim.buyer)) <= PER_USER, 'no buyer is over the limit');
    ok(old?.state === claim.state || MOVES[old?.state].includes(claim.state), `${old?.state} to ${claim.state}`);
    if (old?.attempt && unitsOf([old]) && !unitsOf([claim])) {
      ok(['undo', 'release'].includes(command.op), 'time never frees what the shop may have sold');
    }
  }
}

const covered = new Set();
const sales = [];

async function play(actions) {
  const sale = `sale-${sales.length}`;
  sales.push(sale);
  const history = [];
  let claims = 0;
  const idOf = (number) => `${sale}.${String(number).padStart(3, '0')}`;

  function commandFor({ which, starts_in, ends_in, ...action }) {
    if (action.op === 'repeat') return history[which % history.length];
    const at = (offset) => (offset === undefined ? undefined : clock.now() + offset);
    const id = idOf(action.op === 'claim' ? claims++ : Math.max(0, claims - ((which ?? 0) % 5)));
    return {
      id,
      per_user: PER_USER,
      max_lapses: 3,
      starts_at: at(starts_in),
      ends_at: at(ends_in),
      ...action,
      attempt: action.attempt ?? id,
    };
  }

  let before = { claims: [] };
  async function step(command) {
    const [ours, theirs] = await Promise.all([embedded.apply(sale, command), redis.apply(sale, command)]);
    deepEqual(
      [theirs.code, comparable(theirs.status), byId(theirs.claims)],
      [ours.code, comparable(ours.status), byId(ours.claims)],
    );
    covered.add(`${command.op} ${ours.code}`);
    const after = await embedded.snapshot(sale);
    checkRules(command, before, after);
    before = after;
    return ours.status;
  }

  for (const action of [{ op: 'open', stock: 4 }, ...actions]) {
    if (action.op === 'wait') {
      clock.advance(action.milliseconds);
      continue;
    }
    const command = commandFor(action);
    history.push(command);
    const first = await step(command);
    const again = await step(command);
    // A hold that `unpay` has just let go of may expire with the very next step.
    if (command.op !== 'unpay') equal(again.seq, first.seq, 'a repeat changes nothing');
  }
  await embedded.apply(sale, { op: 'status' });
  deepEqual(byId((await redis.snapshot(sale)).claims), byId((await embedded.snapshot(sale)).claims));
  deepEqual(
    plain(await redis.page(sale, { limit: 3, after: 'held:' })),
    plain(await embedded.page(sale, { limit: 3, after: 'held:' })),
  );
}

t.test('Redis and the embedded ledger agree on any sequence of steps, repeats and clock moves', async (t) => {
  const numRuns = Number(process.env.MODEL_RUNS ?? 120);
  await fc.assert(fc.asyncProperty(fc.array(action, { minLength: 20, maxLength: 60, size: 'max' }), play), {
    seed: 7,
    numRuns,
  });
  const wanted = {
    claim: ['ok', 'not_started', 'ended', 'paused', 'limit_reached', 'all_held', 'sold_out', 'hold_expired'],
    pay: ['ok', 'busy', 'no_claim', 'hold_expired'],
    confirm: ['ok', 'not_found', 'refund_due', 'refunded'],
    release: ['ok', 'not_found', 'already_sold'],
    archive: ['ok', 'claims_open'],
    purge: ['ok', 'not_archived'],
  };
  const all = Object.entries(wanted).flatMap(([op, codes]) => codes.map((code) => `${op} ${code}`));
  t.same(
    all.filter((result) => !covered.has(result)),
    [],
    'every result came up',
  );
});

t.test('the journals rebuild every one of those sales, on both', async (t) => {
  async function stateOf(store, sale) {
    await store.apply(sale, { op: 'status' });
    const { status, claims } = await store.snapshot(sale);
    const { stock, held, in_doubt, sold, unlisted, paused, archived } = status;
    return {
      counters: [stock, held, in_doubt, sold, unlisted, paused, archived],
      claims: byId(claims).map(({ rev, ...claim }) => claim),
    };
  }
  const statesOf = (store) => Promise.all(sales.map((sale) => stateOf(store, sale)));
  clock.advance(10_000);
  const expected = await statesOf(embedded);
  const buyers = () =>
    Promise.all(sales.map(async (sale) => (await server.call('HGETALL', `model:{${sale}}:buyers`)).length));
  await statesOf(redis);
  const buyersBefore = await buyers();

  await embedded.close();
  embedded = await openEmbedded(folders.embedded, clock, quiet);
  t.same(await statesOf(embedded), expected);

  await server.call('FLUSHALL');
  const recover = async (sale) => {
    const recovery = new Recovery(redis.scripts, sale, [journalFolder(folders.redis, sale)]);
    await recovery.reopen(await recovery.gather(0), 0, undefined);
  };
  await Promise.all(sales.map(recover));
  t.same(await statesOf(redis), expected);
  t.same(await buyers(), buyersBefore);
});
