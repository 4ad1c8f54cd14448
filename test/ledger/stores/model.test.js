import { deepEqual, equal, ok } from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { audit } from '../../../dist/src/ledger/model/audit.js';
import { availableIn, PUBLISHED } from '../../../dist/src/ledger/model/records.js';
import { journalFolder } from '../../../dist/src/ledger/record/state-dir.js';
import { Recovery } from '../../../dist/src/ledger/recovery/recovery.js';
import { openEmbedded } from '../../../dist/src/ledger/stores/embedded/open.js';
import { RedisStore } from '../../../dist/src/ledger/stores/redis/store.js';
import { startSimulatedRedis } from '../../../simulation/redis/listen.js';
import { startRedis } from '../../support/redis.js';
import { scratchFolder } from '../../support/scratch.js';
import { manualClock } from '../../support/wait.js';

const PER_USER = 3;
const quiet = { debug() {}, info() {}, warn() {}, error() {} };

const buyer = fc.constantFrom('ann', 'bob', 'cat');
const attempt = fc.constantFrom('try-1', 'try-2');
/** Stands for one of the claims so far, or the next. */
const which = fc.nat(30);
const op = (name, weight, fields = {}) => ({ weight, arbitrary: fc.record({ op: fc.constant(name), ...fields }) });
const rarely = (value) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 9 }, value);
const milliseconds = fc.constantFrom(100, 400, 1000);

const maybe = (...values) => fc.constantFrom(undefined, ...values);
const order = maybe('7', '8');
const sku = maybe('42', '42|Box');
const queue = fc.record({
  backlog: fc.constantFrom(2, 9, 9),
  max_tries: fc.constantFrom(1, 3),
  idempotent: maybe(true),
  request: maybe('sealed', 'sealed', 'sealed'),
  report: maybe({ within: 400, sells: true }, { within: 1000, sells: false, riders: ['other.1'] }),
});

const action = fc.oneof(
  op('claim', 16, { buyer, quantity: fc.constant(1), hold: fc.constantFrom(400, 3000), unnamed: maybe(true), queue }),
  op('take', 14, {
    attempt,
    within: milliseconds,
    count: fc.constantFrom(1, 2),
    rider: fc.constantFrom(false, false, true),
    which,
  }),
  op('untake', 2, { attempt }),
  op('published', 8, { which, attempt }),
  op('declined', 4, { which, answer: maybe('declined') }),
  op('ordered', 6, { which, is_report: fc.constant(true), hold: maybe(400), order, answer: maybe('reported') }),
  op('ordered', 10, {
    which,
    attempt,
    hold: maybe(400),
    order,
    checked_out: maybe(true),
    is_payment: maybe(true),
    answer: maybe('answer'),
  }),
  op('unordered', 14, {
    which,
    attempt,
    result: fc.constantFrom('refused', 'unknown', 'unsent', 'unsent', 'paused'),
    retry_in: fc.constantFrom(0, 200),
  }),
  op('cart', 12, {
    buyer,
    quantity: fc.nat(3),
    sku,
    hold: milliseconds,
    within: milliseconds,
    attempt,
    trims: fc.boolean(),
  }),
  op('move', 4, { buyer, to: buyer }),
  op('pay', 6, { buyer, attempt, within: milliseconds, order: fc.constantFrom('7', '7x'), lookalike: maybe('7') }),
  op('find', 3, { which, order }),
  op('claim', 30, {
    ...{
      buyer,
      quantity: fc.constantFrom(1, 1, 1, 2, 3),
      sku,
      hold: milliseconds,
      within: fc.option(milliseconds, { nil: undefined, freq: 2 }),
    },
    ...{ starts_in: rarely(fc.constantFrom(0, 1)), ends_in: rarely(fc.constantFrom(0, 1)) },
  }),
  op('pay', 14, { buyer, attempt, within: milliseconds }),
  op('unpay', 5, { buyer, attempt }),
  op('renew', 3, { which, hold: milliseconds }),
  op('doubt', 5, { which, attempt: fc.option(attempt) }),
  op('settle', 16, { which, how: fc.constant('confirm') }),
  op('settle', 26, {
    which,
    order,
    how: fc.constantFrom('confirm', 'cancel', 'cancel', 'doubt', 'release', 'refund'),
    at: maybe(1, 2, 3),
    heard_ago: rarely(milliseconds),
    keep: maybe(true, true),
  }),
  op('expect', 8, { which, order, attempt, at: maybe(1, 2, 3), within: milliseconds }),
  op('unexpect', 6, { which, order, attempt }),
  op('refund', 12, {
    which,
    order,
    key: fc.constantFrom('refund-1', 'refund-2'),
    quantity: fc.constantFrom(1, 1, 2),
    sku: rarely(fc.constant('bOX')),
    keep: maybe(true),
  }),
  op('shop_sold_out', 1, { seq: fc.constantFrom(1, 999) }),
  op('undo', 5, { which }),
  op('settle', 10, { which, how: fc.constantFrom('release', 'refund') }),
  op('pause', 2, { paused: fc.constantFrom(true, false, false) }),
  op('restock', 2, { stock: fc.nat(7) }),
  op('adjust', 4, { delta: fc.constantFrom(-9, -1, 2), key: fc.constantFrom('till-1', 'till-2') }),
  op('open', 2, { stock: fc.nat(7) }),
  op('status', 2),
  op('archive', 1),
  op('purge', 1),
  op('wait', 14, { milliseconds }),
  op('repeat', 8, { which }),
);

/** Chance seldom has a cart's hold run out and another buyer take its units. */
const LAPSED_CART = [
  { op: 'claim', buyer: 'ann', quantity: 2, hold: 100 },
  { op: 'wait', milliseconds: 400 },
  { op: 'claim', buyer: 'bob', quantity: 3, hold: 1000 },
  { op: 'cart', buyer: 'ann', quantity: 2, hold: 100, within: 100, attempt: 'try-1' },
];

/** Or a payment of unknown result find its units gone. */
const LOST_DOUBT = [...LAPSED_CART.slice(0, 3), { op: 'settle', how: 'doubt', which: 2 }];

/** Or a queued order that may not be sent twice get no verdict. */
const NO_VERDICT = [
  { op: 'claim', buyer: 'ann', quantity: 1, hold: 3000, queue: { backlog: 5, max_tries: 2, request: 'sealed' } },
  { op: 'take', attempt: 'try-1', within: 100, count: 1, which: 0 },
  { op: 'unordered', which: 1, result: 'unknown', retry_in: 0 },
];

/** Or a refund come before its order is known, reuse a key, meet a queued order, or find that its order has two claims. */
const refundOf = (order, key) => ({ op: 'refund', order, key, quantity: 1, keep: true, which: 1 });
const ODD_REFUNDS = [
  refundOf('7', 'refund-1'),
  { op: 'claim', buyer: 'ann', quantity: 2, hold: 1000 },
  { op: 'ordered', which: 1, order: '7' },
  { ...refundOf('7', 'refund-1'), quantity: 2 },
  { op: 'claim', buyer: 'bob', quantity: 2, hold: 3000, queue: { backlog: 5, max_tries: 2, request: 'sealed' } },
  refundOf(undefined, 'refund-2'),
  { op: 'ordered', which: 1, order: '7' },
  refundOf('7', 'refund-2'),
];

/** Or a published order fall into doubt, and then get reports that contradict each other. */
const LATE_REPORTS = [
  { ...NO_VERDICT[0], queue: { ...NO_VERDICT[0].queue, idempotent: true, report: { within: 400, sells: false } } },
  NO_VERDICT[1],
  { op: 'published', which: 1 },
  { op: 'wait', milliseconds: 1000 },
  { op: 'ordered', which: 1, is_report: true, hold: 400, answer: 'reported' },
  { op: 'declined', which: 1, answer: 'declined' },
  { op: 'find', which: 1 },
];

/** Or an order use up its tries, in a sale that is then archived. */
const GIVEN_UP = [
  { ...NO_VERDICT[0], queue: { ...NO_VERDICT[0].queue, max_tries: 1 } },
  NO_VERDICT[1],
  { op: 'unordered', which: 1, result: 'unsent', retry_in: 0 },
  { op: 'archive' },
  { op: 'purge' },
];

const server = await startRedis(t);
const clock = manualClock();
const folders = { embedded: scratchFolder(t), redis: scratchFolder(t) };
async function storeOn({ url }, stateDir) {
  const config = { url: new URL(url), prefix: 'model:', min_replicas: 0 };
  const store = new RedisStore({ config, stateDir, log: quiet, clock, gateway: { name: 'a', address: 'a' } });
  await store.start();
  return store;
}
const redis = await storeOn(server, folders.redis);
/** The simulation's Redis must agree too. It is slower, and so plays only the first sales. */
const simulated = await storeOn(await startSimulatedRedis(t), scratchFolder(t));
const SIMULATED_SALES = 40;
let embedded = await openEmbedded(folders.embedded, clock, quiet);
t.teardown(() => Promise.all([redis.close(), simulated.close(), embedded.close()]));

const plain = (value) => JSON.parse(JSON.stringify(value));
const comparable = ({ format, nonce, generation, ...status }) => plain(status);
const byId = (claims) => plain(claims).sort((a, b) => a.id.localeCompare(b.id));
const unitsOf = (claims) =>
  claims.reduce((sum, claim) => sum + (/^(queued|held|in_doubt|sold)$/.test(claim.state) ? claim.quantity : 0), 0);

/** The moves that the design allows a claim. One step can make two: time's, and then the command's. */
const MOVES = {
  undefined: ['queued', 'held', 'released'],
  queued: ['held', 'in_doubt', 'sold', 'released', 'failed', 'refund_due', 'refunded'],
  held: ['in_doubt', 'sold', 'expired', 'released', 'failed', 'refund_due', 'refunded'],
  in_doubt: ['held', 'sold', 'released', 'failed', 'refunded'],
  expired: ['held', 'in_doubt', 'sold', 'released', 'refund_due', 'refunded'],
  released: ['held', 'in_doubt', 'sold', 'refund_due', 'refunded'],
  failed: ['in_doubt', 'sold', 'released', 'refund_due', 'refunded'],
  sold: ['released', 'refunded'],
  refund_due: ['released', 'refunded'],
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
    if ((old?.attempt || old?.callbacks) && unitsOf([old]) && !unitsOf([claim])) {
      ok(
        ['undo', 'settle', 'refund', 'ordered', 'unordered', 'untake', 'declined'].includes(command.op),
        'time never frees what the shop may have sold',
      );
    }
  }
}

/** A report names no attempt, and no gateway has the one that marks an order as published. */
const attemptFor = (action, { attempt }) => (attempt === PUBLISHED || action.is_report ? action.attempt : attempt);

const covered = new Set();
const sales = [];

async function play(actions) {
  const sale = `sale-${sales.length}`;
  sales.push(sale);
  const history = [];
  let claims = 0;
  const idOf = (number) => `${sale}.${String(number).padStart(3, '0')}`;

  function commandFor({ which, starts_in, ends_in, rider, trims, heard_ago, ...action }) {
    if (action.op === 'repeat') return history[which % history.length];
    const at = (offset) => (offset === undefined ? undefined : clock.now() + offset);
    const id = idOf(/^(claim|cart)$/.test(action.op) ? claims++ : Math.max(0, claims - ((which ?? 0) % 5)));
    // Results mostly go to the deliveries that are under way.
    const delivering =
      /ordered$|published|declined/.test(action.op) &&
      which % 4 > 0 &&
      before.claims.find(({ state, attempt }) => state === 'queued' && attempt);
    if (delivering)
      return { ...action, per_user: PER_USER, id: delivering.id, attempt: attemptFor(action, delivering) };
    return {
      id:
        (action.op === 'take' && !rider) || (/find|settle|expect|refund/.test(action.op) && action.order)
          ? undefined
          : id,
      per_user: PER_USER,
      max_lapses: 3,
      starts_at: at(starts_in),
      ends_at: at(ends_in),
      heard: at(heard_ago && -heard_ago),
      unconfirmed: (action.op === 'renew' && which % 2 === 0) || undefined,
      ...action,
      attempt: trims || action.is_report ? undefined : (action.attempt ?? id),
    };
  }

  let before = { claims: [] };
  async function step(command) {
    const stores = [embedded, redis, ...(sales.length <= SIMULATED_SALES ? [simulated] : [])];
    const results = await Promise.all(stores.map((store) => store.apply(sale, command)));
    const [ours] = results;
    const [expected, ...others] = results.map(
      ({ code, status, claims, found = [], requests = {}, answer, applied, buyers = [] }) => [
        code,
        comparable(status),
        byId(claims),
        byId(found),
        { ...requests },
        answer,
        applied,
        plain(buyers),
      ],
    );
    for (const theirs of others) deepEqual(theirs, expected);
    covered.add(`${command.how ?? command.op} ${ours.code}`);
    for (const { state, failure } of ours.claims) covered.add(`${state} ${failure}`);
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
    // A claim that one of these has just let go of may expire with the very next step, and `take` takes more.
    if (!/^(unpay|take|untake|unordered|cart|unexpect)$/.test(command.op))
      equal(again.seq, first.seq, 'a repeat changes nothing');
  }
  await step({ op: 'buyers', buyers: ['ann', 'bob', 'cat', 'nobody'] });
  await embedded.apply(sale, { op: 'status' });
  deepEqual(byId((await redis.snapshot(sale)).claims), byId((await embedded.snapshot(sale)).claims));
  deepEqual(
    plain(await redis.page(sale, { limit: 3, after: 'held:' })),
    plain(await embedded.page(sale, { limit: 3, after: 'held:' })),
  );
}

t.test('Redis and the embedded ledger agree on any sequence of steps, repeats and clock moves', async (t) => {
  const numRuns = Number(process.env.MODEL_RUNS ?? 160);
  await fc.assert(fc.asyncProperty(fc.array(action, { minLength: 20, maxLength: 60, size: 'max' }), play), {
    seed: 7,
    examples: [[LAPSED_CART], [LOST_DOUBT], [NO_VERDICT], [ODD_REFUNDS], [LATE_REPORTS], [GIVEN_UP]],
    numRuns,
  });
  const wanted = {
    claim: [
      'ok',
      'not_started',
      'ended',
      'paused',
      'limit_reached',
      'all_held',
      'sold_out',
      'hold_expired',
      'overloaded',
    ],
    pay: ['ok', 'busy', 'no_claim', 'hold_expired', 'ambiguous_request'],
    cart: ['ok', 'busy', 'limit_reached', 'all_held', 'hold_expired'],
    ordered: ['ok', 'not_found', 'refund_due'],
    declined: ['ok', 'not_found'],
    confirm: ['ok', 'not_found', 'refund_due', 'refunded'],
    cancel: ['ok', 'not_found'],
    doubt: ['ok', 'hold_expired'],
    release: ['ok', 'not_found', 'already_sold'],
    failed: ['tries'],
    in_doubt: ['no_verdict'],
    refund: ['ok', 'not_found', 'several_claims', 'key_reused', 'refund_too_large', 'still_queued'],
    adjust: ['ok', 'key_reused'],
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
    const { stock, held, in_doubt, sold, unlisted, paused, archived, shop_sold_out } = status;
    return {
      counters: [stock, held, in_doubt, sold, unlisted, paused, archived, shop_sold_out],
      // Recovery gives out new places, and may find a try overdue later than the lost store did.
      claims: byId(claims).map(({ rev, place, heard_at, untimed_at, ...claim }) =>
        claim.failure ? { ...claim, attempt: 0, deadline: 0, retry_at: 0, reached: 0 } : claim,
      ),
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
    await recovery.reopen(await recovery.gather(0), { stock: 0, per_user: 1 });
  };
  await Promise.all(sales.map(recover));
  for (const [index, state] of (await statesOf(redis)).entries()) deepEqual(state, expected[index]);
  t.same(await buyers(), buyersBefore);
});

t.test('steps that share a call to Redis end as if each had come alone', async (t) => {
  const id = fc.nat(19).map((number) => `${number}`);
  const terms = { hold: milliseconds, max_lapses: fc.constant(2) };
  const kinds = [
    [op('claim', 1, { id, buyer, quantity: fc.constantFrom(1, 1, 2), sku, within: maybe(400), ...terms })],
    [op('cart', 1, { id, buyer, quantity: fc.nat(3), sku, attempt, within: milliseconds, ...terms })],
    [op('pay', 1, { buyer, attempt, within: milliseconds, order })],
    [
      op('ordered', 4, { id, attempt: maybe('try-1'), hold: maybe(400), order }),
      op('settle', 4, { id, how: fc.constantFrom('confirm', 'cancel', 'release'), at: maybe(1, 2) }),
      op('settle', 2, { order: fc.constantFrom('7', '8'), how: fc.constant('confirm'), keep: fc.constant(true) }),
      op('renew', 1, { id, hold: milliseconds }),
      op('doubt', 1, { id, attempt }),
      op('undo', 1, { id }),
      op('unpay', 1, { buyer, attempt }),
    ],
  ].map((steps) => fc.array(fc.oneof(...steps), { minLength: 2, maxLength: 10 }));
  const rounds = fc.array(fc.tuple(fc.oneof(kinds[0], ...kinds), fc.constantFrom(0, 0, 500)), { minLength: 8 });
  const outcomes = (results) => results.map(({ code, claims }) => [code, byId(claims)]);
  let runs = 0;

  async function playTogether(rounds) {
    const sale = `together-${runs++}`;
    const onBoth = (use) => Promise.all([embedded, redis].map(use));
    await onBoth((store) => store.apply(sale, { op: 'open', stock: 12 }));
    for (const [steps, wait] of rounds) {
      const applyAll = (store) => Promise.all(steps.map((step) => store.apply(sale, { ...step, per_user: 5 })));
      const [alone, together] = await onBoth(applyAll);
      deepEqual(outcomes(together), outcomes(alone));
      clock.advance(wait);
    }
    await onBoth((store) => store.apply(sale, { op: 'status' }));
    const [alone, together] = await onBoth((store) => store.snapshot(sale));
    deepEqual(byId(together.claims), byId(alone.claims));
    ok(audit(together).ok, 'the counters are the sum of the claims');
  }
  await fc.assert(fc.asyncProperty(rounds, playTogether), { seed: 7, numRuns: Number(process.env.MODEL_RUNS ?? 40) });

  const apply = (step) => redis.apply('in-order', { per_user: 1, max_lapses: 1, hold: 400, ...step });
  const claim = (buyer) => apply({ op: 'claim', id: buyer, buyer, quantity: 1 });
  await apply({ op: 'open', stock: 2 });
  const [ann, bob] = await Promise.all([claim('ann'), claim('bob')]);
  t.equal(ann.status, bob.status, 'they do share a call');
  const [, , unpaid] = await Promise.all([
    apply({ op: 'unpay', buyer: 'bob', attempt: 'other' }),
    apply({ op: 'pay', buyer: 'ann', attempt: 'try', within: 100 }),
    apply({ op: 'unpay', buyer: 'ann', attempt: 'try' }),
  ]);
  t.match(unpaid.claims, [{ id: 'ann', attempt: undefined, rev: 3 }], 'an undoing step does not overtake its grant');
});
