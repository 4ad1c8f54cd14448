import t from 'tap';
import { Campaigns } from '../../../dist/src/ledger/lookup/campaigns.js';
import { IndexClient } from '../../../dist/src/ledger/lookup/index-client.js';
import { append } from '../../../dist/src/ledger/record/database/changes.js';
import { PendingWork } from '../../../dist/src/ledger/record/pending-work.js';
import { RedisChanges } from '../../../dist/src/ledger/stores/redis/changes.js';
import { RedisStore } from '../../../dist/src/ledger/stores/redis/store.js';
import { connectDatabase, startDatabase } from '../../support/database.js';
import { startRedis } from '../../support/redis.js';
import { scratchFolder } from '../../support/scratch.js';
import { manualClock, until } from '../../support/wait.js';

// Faults that must fall between two particular calls. So these tests drive stores, and not gateways.

const [server, redis] = await Promise.all([startDatabase(t, 'postgres'), startRedis(t)]);
const [SALE, HOLD] = ['phone', 60_000];
const TERMS = { quantity: 1, hold: HOLD, per_user: 1, max_lapses: 3 };
const quiet = { debug() {}, info() {}, warn() {}, error() {} };
let count = 0;

async function setUp(t, stock) {
  const [prefix, clock] = [`t${++count}_`, manualClock(Date.now())];
  /** Without `gateway` it is a command's store, which waits for a slow database. */
  async function newStore(options, beforeStart) {
    const config = { url: new URL(redis.url), prefix, min_replicas: 0 };
    const database = await connectDatabase(t, server.url, { prefix });
    const store = new RedisStore({ config, database, stateDir: scratchFolder(t), log: quiet, clock, ...options });
    t.teardown(() => store.close());
    beforeStart?.(store);
    await store.start();
    return store;
  }
  /** Returns the function that takes the sale back to this moment, as a failover can. */
  async function snapshot() {
    const copy = `for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('COPY', key, 'saved:' .. key) end`;
    const putBack = `for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end
      for _, key in ipairs(redis.call('KEYS', 'saved:' .. ARGV[1])) do redis.call('RENAME', key, key:sub(7)) end`;
    await redis.call('EVAL', copy, 0, `${prefix}*`);
    return () => redis.call('EVAL', putBack, 0, `${prefix}*`);
  }
  const store = await newStore();
  const apply = (command) => store.apply(SALE, command);
  const claim = (buyer) => apply({ op: 'claim', id: `${SALE}.${buyer}`, buyer, ...TERMS });
  async function recover() {
    const recovery = store.recoveryOf(SALE);
    return recovery.reopen(await recovery.gather(0), { stock, per_user: 1 });
  }
  await apply({ op: 'open', stock });
  return { prefix, clock, store, newStore, snapshot, apply, claim, recover };
}

const confirm = (buyer) => ({ op: 'settle', id: `${SALE}.${buyer}`, how: 'confirm', per_user: 1 });
const asGateway = { gateway: { name: 'database', address: '' } };

/** Reads and confirms all that the store has for a sink. */
async function typesSent(store) {
  const sent = [];
  for (;;) {
    const query = { sink: 'webhook', holder: 'a', lease: 60_000, count: 100, done: sent.at(-1)?.id };
    const { events } = await store.feed(SALE, query);
    if (events.length === 0) return sent.map(({ type }) => type);
    sent.push(...events);
  }
}

t.test('a recovery does not reopen a sale whose failover has lost one of its batches', async (t) => {
  const { store, snapshot, claim, recover } = await setUp(t, 450);
  await Promise.all(Array.from({ length: 450 }, (_, at) => claim(`buyer${at}`)));
  const run = store.scripts.run.bind(store.scripts);
  let [batches, rollBack] = [0];
  store.scripts.run = async (sale, input) => {
    const reply = await run(sale, input);
    if (input.op === 'restore' && ++batches === 1) rollBack = await snapshot();
    else if (input.op === 'restore' && batches === 2) await rollBack();
    return reply;
  };
  await t.rejects(recover(), /Redis lost data again/);
  t.equal((await claim('late')).code, 'sale_frozen');
  t.match(await recover(), { held: 450 });
  t.equal((await claim('late')).code, 'all_held');
});

t.test('the events of a stale Redis do not reach the webhook after the recovery', async (t) => {
  const { store, clock, snapshot, apply, claim, recover } = await setUp(t, 1);
  await claim('ann');
  const rollBack = await snapshot();
  await apply(confirm('ann'));
  await rollBack();
  t.match((await store.scripts.run(SALE, { op: 'status', now: clock.now() + HOLD })).status, { held: 0, sold: 0 });
  t.match(await recover(), { sold: 1 });
  t.same(await typesSent(store), ['opened', 'begun', 'claimed', 'sold', 'recovered']);
});

t.test('an event reaches no sink before the database has it', async (t) => {
  const { store, apply } = await setUp(t, 1);
  await store.scripts.run(SALE, { op: 'pause', paused: true });
  t.same(await typesSent(store), ['opened']);
  await apply({ op: 'pause', paused: false });
  t.same(await typesSent(store), ['paused', 'resumed']);
});

t.test('a stale Redis is not believed that a claim is gone', async (t) => {
  const { newStore, snapshot, claim } = await setUp(t, 1);
  const rollBack = await snapshot();
  await claim('ann');
  await rollBack();
  t.equal((await (await newStore()).apply(SALE, { op: 'find', id: `${SALE}.ann` })).code, 'sale_frozen');
});

t.test('a batch that ends before the last event still records the terms that it has reached', async (t) => {
  const { store } = await setUp(t, 5);
  const { scripts, database } = store;
  const steps = [
    { op: 'pause', paused: true },
    { op: 'restock', stock: 4, at: 7 },
    { op: 'undo', id: `${SALE}.a` },
    { op: 'undo', id: `${SALE}.b` },
  ];
  for (const step of steps) await scripts.run(SALE, step);
  const batch = await new RedisChanges(scripts).read(SALE, await store.record.readHead(SALE));
  const commit = (length) =>
    database.sales.withLock(SALE, (sale) => append(sale, { ...batch, changes: batch.changes.slice(0, length) }));
  t.match((await commit(1)).terms, { paused: true, stock: 5 });
  t.match((await commit(3)).terms, { paused: true, stock: 4, restocked_at: 7 });
});

t.test('an adjustment that only Redis still has applies once after the recovery', async (t) => {
  const { prefix, apply, recover } = await setUp(t, 5);
  const adjust = { op: 'adjust', key: 'delivery', delta: 2 };
  await server.query(`create table ${prefix}backup as select * from ${prefix}sales`);
  await apply(adjust);
  await recover();
  await server.query(`truncate ${prefix}sales, ${prefix}adjustments; delete from ${prefix}changes where seq > 1;
    insert into ${prefix}sales select * from ${prefix}backup`);
  await recover();
  t.match(await apply(adjust), { applied: false, status: { stock: 7 } });
});

t.test('the search for idle sales that were rolled back goes on after a failure', async (t) => {
  const { store, newStore, snapshot, claim } = await setUp(t, 1);
  const rollBack = await snapshot();
  await claim('ann');
  await rollBack();
  await newStore({ ...asGateway, lead: true }, (lead) => {
    const { peek } = lead;
    lead.peek = async () => {
      lead.peek = peek;
      throw new Error('CLUSTERDOWN');
    };
  });
  t.ok(await until(async () => (await store.peek([SALE]))[0].frozen));
});

t.test("another worker's callback counts as ended only once the payment that it left owed is tried", async (t) => {
  const { pending } = (await setUp(t, 1)).store.database;
  const write = (add, remove) => pending.write({ owner: { id: 'other', beat: 1 }, add, adopt: [], remove });
  const taken = new Map();
  const work = new PendingWork({ stateDir: scratchFolder(t), log: quiet, lead: false });
  const yes = () => true;
  work.useDatabase(pending, { isReady: yes, isAble: yes, accepts: yes, take: ({ kind }, one) => taken.set(kind, one) });
  await write([{ id: 'a', kind: 'callback', sale: '', value: {} }], []);
  await work.catchUp();
  await write([{ id: 'b', kind: 'owed', sale: SALE, value: confirm('ann') }], ['a']);
  work.start();
  await until(async () => (await taken.get('callback').isStillPending()) === false);
  t.same([...taken.keys()], ['callback', 'owed']);
  await work.stopTakingOver();
});

t.test('while the database is down', async (t) => {
  const { clock, newStore, apply, claim } = await setUp(t, 2);
  await claim('ann');
  await apply({ op: 'ordered', id: `${SALE}.ann`, order: '7', hold: HOLD, per_user: 1 });
  const store = await newStore(asGateway);
  store.record.isDown = () => true;

  t.test('the refusal of a claim says so, and the worker can refuse the next by itself', async (t) => {
    const result = await store.apply(SALE, { op: 'claim', id: `${SALE}.bob`, buyer: 'bob', ...TERMS });
    t.match(result, { code: 'try_again', is_record_down: true });
  });

  t.test('a late payment in a campaign waits, and is not marked for a refund', async (t) => {
    clock.advance(HOLD);
    const campaigns = new Campaigns({
      index: new IndexClient(store.index, { mayBeNew: () => true }),
      campaigns: () => new Map([['spring', { per_user: 1 }]]),
    });
    const payment = { op: 'settle', order: '7', how: 'confirm', per_user: 1 };
    const result = await campaigns.run('spring', SALE, payment, (sale, step) => store.apply(sale, step));
    t.equal(result.code, 'try_again');
    t.match(await apply(payment), { claims: [{ state: 'sold' }] });
  });
});
