import t from 'tap';
import { openEmbedded } from '../../../dist/src/ledger/stores/embedded/open.js';
import { RedisStore } from '../../../dist/src/ledger/stores/redis/store.js';
import { onBothLedgers } from '../../support/sale.js';
import { scratchFolder } from '../../support/scratch.js';
import { inParallel, manualClock } from '../../support/wait.js';

const quiet = { debug() {}, info() {}, warn() {}, error() {} };
const TERMS = { per_user: 1000, max_lapses: 3, hold: 1000 };
const gateway = { name: 'a', address: 'a' };
const HOLDS = 3000;

const number = (index) => String(index).padStart(5, '0');

async function openSale(t, { redis }, stock) {
  const [clock, stateDir] = [manualClock(), scratchFolder(t)];
  const store = redis
    ? new RedisStore({
        config: { url: new URL(redis), prefix: '', min_replicas: 0 },
        stateDir,
        log: quiet,
        clock,
        gateway,
      })
    : await openEmbedded(stateDir, clock, quiet);
  await store.start?.();
  t.teardown(() => store.close());
  const apply = (command) => store.apply('s', command);
  const claim = (buyer, quantity = 1) => apply({ op: 'claim', id: `s.${buyer}`, buyer, quantity, ...TERMS });
  await apply({ op: 'open', stock });
  return { store, clock, apply, claim };
}

/** A sale whose holds have all run out, with nothing swept. */
async function lapsedSale(t, ledger) {
  const sale = await openSale(t, ledger, HOLDS);
  await inParallel(HOLDS, 100, (index) => sale.claim(number(index)));
  sale.clock.advance(1000);
  return sale;
}

onBothLedgers(t, 'every step takes an overdue hold for expired, far ahead of the sweep', async (t, ledger) => {
  const { apply } = await lapsedSale(t, ledger);
  await apply({ op: 'restock', stock: 0 });
  const [a, b, c, d, e] = [1, 2, 3, 4, 5].map((back) => number(HOLDS - back));
  t.match((await apply({ op: 'find', id: `s.${a}` })).found, [{ state: 'expired' }]);
  t.same((await apply({ op: 'renew', id: `s.${b}`, hold: 1000 })).claims, []);
  const pin = { attempt: 'try', within: 1000, ...TERMS };
  t.equal((await apply({ op: 'pay', buyer: c, ...pin })).code, 'hold_expired');
  t.equal((await apply({ op: 'cart', id: 's.new', buyer: d, quantity: 1, ...pin })).code, 'hold_expired');
  t.equal((await apply({ op: 'ordered', id: `s.${e}`, per_user: 1 })).code, 'refund_due');
});

onBothLedgers(t, 'an order sweeps as many holds as it needs, and leaves the rest to the polls', async (t, ledger) => {
  const { apply, claim } = await lapsedSale(t, ledger);
  const small = await claim('small');
  t.same([small.code, small.status.held], ['ok', HOLDS - 5 + 1]);
  const large = await claim('large', 500);
  t.same([large.code, large.status.held], ['ok', HOLDS]);
  t.equal((await apply({ op: 'status' })).status.held, HOLDS - 205);
});

onBothLedgers(t, 'the newest 10,000 ids that were given back before they arrived are kept', async (t, ledger) => {
  const { store, clock, apply, claim } = await openSale(t, ledger, 1);
  for (const from of [0, 10_000]) {
    await inParallel(from ? 500 : 10_000, 100, (index) => apply({ op: 'undo', id: `s.${number(from + index)}` }));
    clock.advance(60_000);
  }
  await apply({ op: 'status' });
  t.equal((await store.snapshot('s')).claims.length, 10_000);
  t.equal((await claim('10499')).code, 'hold_expired');
});

onBothLedgers(
  t,
  "a payment of unknown result that overtakes its queued order's answer ends in doubt",
  async (t, ledger) => {
    const { apply, clock } = await openSale(t, ledger, 1);
    const [id, queue] = ['s.a', { backlog: 1, max_tries: 1, request: 'sealed' }];
    const doubt = () => apply({ op: 'settle', id, how: 'doubt', per_user: 1 });
    await apply({ op: 'claim', id, buyer: 'a', quantity: 1, ...TERMS, queue });
    t.match((await doubt()).claims, [{ state: 'queued' }], 'an order that was never sent cannot have been paid for');
    await apply({ op: 'take', attempt: 'try', within: 1000, count: 1 });
    await doubt();
    await apply({ op: 'ordered', id, attempt: 'try', per_user: 1, hold: 1000, order: '7' });
    clock.advance(2000);
    t.match((await apply({ op: 'find', id })).found, [{ state: 'in_doubt', order: '7' }]);
  },
);

onBothLedgers(t, 'an order whose gateway died while publishing is sent again only if idempotent', async (t, ledger) => {
  const { apply, clock } = await openSale(t, ledger, 2);
  const queue = { backlog: 2, max_tries: 5, request: 'sealed', report: { within: 5000, sells: true } };
  const terms = { op: 'claim', quantity: 1, ...TERMS, hold: 2000 };
  await apply({ ...terms, id: 's.once', buyer: 'a', queue });
  await apply({ ...terms, id: 's.again', buyer: 'b', queue: { ...queue, idempotent: true } });
  const take = async (attempt) => (await apply({ op: 'take', attempt, within: 1000, count: 2 })).claims;
  await take('dead');
  clock.advance(1000);
  t.same(
    (await take('live')).map(({ id }) => id),
    ['s.again'],
  );
  await apply({ op: 'published', id: 's.again', attempt: 'live' });
  await apply({ op: 'untake', attempt: 'live' });
  clock.advance(4999);
  t.same(await take('later'), []);
  t.match((await apply({ op: 'status' })).status, { queued: 2, in_doubt: 0 }, 'both outlast their age limit');
  clock.advance(1);
  t.match((await apply({ op: 'status' })).status, { queued: 0, in_doubt: 2 });
});
