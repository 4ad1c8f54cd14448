import { setImmediate as nextTurn } from 'node:timers/promises';
import { blankRow } from '../../dist/src/ledger/record/database/tables.js';

const NOW = Date.parse('2027-01-01T00:00:00Z');
const NOTHING = { claims: [], requests: {}, news: [], adjustments: [] };
const ODD_TEXTS = [
  ...["'); drop table sluice_claims; --", '\\', "\\'", '"', '?', '$1', '%_', 'a\0b', 'a\ufffdb', '\ud800', '\udc00'],
  ...['😀', 'é', 'e\u0301', 'E', 'e', 'e ', '\r\n', '__proto__', 'long'.repeat(20_000)],
];

export const claimOf = (sale, id, more = {}) => ({
  ...{ id: `${sale}.${id}`, buyer: `buyer-of-${sale}`, quantity: 1, state: 'held' },
  ...{ claimed_at: NOW, expires_at: NOW + 60_000, rev: 1, ...more },
});

export const changeOf = (seq, more = {}) => ({
  generation: 0,
  seq,
  nonce: `${seq}7`,
  type: 'claimed',
  at: NOW,
  ...more,
});

const byText = (member) => (a, b) => (a[member] < b[member] ? -1 : 1);

/** What every `SaleTables` must do. `open(t)` gives one that is empty, for each test. */
export function testSaleTables(t, open) {
  const test = (name, body) =>
    t.test(name, async (t) => {
      const tables = await open(t);
      const save = (sale, write) => tables.withLock(sale, (locked) => locked.save(write));
      async function contents(sale) {
        const { claims, requests, news, adjustments } = await tables.readContents(sale);
        return {
          claims: claims.toSorted(byText('id')),
          requests: { ...requests },
          news: news.toSorted(byText('order')),
          adjustments: adjustments.toSorted(byText('key')),
        };
      }
      await body(t, { tables, save, contents });
    });

  test('a sale that was never written is blank, and reading it makes no row', async (t, { tables, contents }) => {
    t.strictSame(await tables.readRows(['b', 'a']), [blankRow('b'), blankRow('a')]);
    t.strictSame(await tables.readRows([]), []);
    t.strictSame(await contents('a'), NOTHING);
    t.strictSame(await tables.hasChanges('a', [changeOf(1)]), [false]);
    t.strictSame(await tables.readRows(), []);
  });

  test('a lock makes the row, and gives the result of its work', async (t, { tables }) => {
    t.strictSame(await tables.withLock('a', async ({ row }) => row), blankRow('a'));
    t.strictSame(await tables.readRows(), [blankRow('a')]);
  });

  test('a row comes back as it was saved, and names differ by case', async (t, { tables, save }) => {
    const row = {
      name: 'Phone',
      head: { generation: NOW, seq: 2 ** 40, nonce: '0018446744073709551615' },
      terms: { terms_seq: 3, stock: 2 ** 40, unlisted: 2, pinned: true, restocked_at: NOW, archived: 'sealed' },
      units: { held: 1, in_doubt: 2, sold: 2 ** 33 },
      gateways: { one: '[::1]:8080' },
      recovery: 'token',
    };
    await save('Phone', { row });
    t.strictSame(await tables.readRows(['phone', 'Phone']), [blankRow('phone'), row]);
    t.strictSame(await tables.withLock('Phone', async (locked) => locked.row), row);
    await save('Phone', {});
    t.strictSame(await tables.readRows(), [row], 'an empty write changes nothing');
    await save('Phone', { row: blankRow('Phone') });
    t.strictSame(await tables.readRows(), [blankRow('Phone')], 'members that are left out are removed');
  });

  test('a change is known by its sale, seq and nonce', async (t, { tables, save }) => {
    await save('a', { changes: [changeOf(1, { type: 'opened', stock: 5 }), changeOf(2, { claim: claimOf('a', 1) })] });
    const marks = [changeOf(2), changeOf(3), changeOf(2, { nonce: '9' }), changeOf(1, { generation: 4 })];
    t.strictSame(await tables.hasChanges('a', marks), [true, false, false, true]);
    t.strictSame(await tables.hasChanges('A', [changeOf(1)]), [false]);
    t.strictSame(await tables.hasChanges('a', []), []);
  });

  test('changes come back whole and in order, without the mark of an import', async (t, { tables, save }) => {
    const changes = [
      changeOf(1, { type: 'imported', stock: 5 }),
      changeOf(2, { at: NOW + 1, claim: claimOf('a', 1, { sku: 'a\0b', refunds: { k: 1 } }) }),
      changeOf(9, { type: 'recovered', generation: NOW, stock: 0, automatic: true }),
      changeOf(10, { type: 'ballot.won', stock: 5, key: "k'", data: '{"place":1}' }),
      changeOf(11, { type: 'paused', stock: 5 }),
    ];
    await save('a', { changes: changes.toReversed() });
    await save('b', { changes: [changeOf(3)] });
    t.strictSame(await tables.readChanges('a', { after: 0, before: 12, limit: 10 }), changes.slice(1));
    t.strictSame(await tables.readChanges('a', { after: 2, before: 11, limit: 10 }), changes.slice(2, 4));
    t.strictSame(await tables.readChanges('a', { after: 0, before: 12, limit: 1 }), [changes[1]]);
  });

  test('a cursor replaces the one of its sale and sink', async (t, { tables }) => {
    const cursor = (sale, sink, seq) => ({ sale, sink, seq });
    await tables.saveCursors([cursor('b', 'amqp', 1), cursor('a', 'kafka', 2), cursor('a', 'amqp', 3)]);
    await tables.saveCursors([cursor('a', 'amqp', 2 ** 40)]);
    const read = [tables.readCursor('a', 'amqp'), tables.readCursor('a', 'kafka'), tables.readCursor('A', 'amqp')];
    t.strictSame(await Promise.all(read), [2 ** 40, 2, 0]);
  });

  test('a second change with one seq is refused, with all of its write', async (t, { tables, save, contents }) => {
    await save('a', { changes: [changeOf(1)] });
    await t.rejects(save('a', { changes: [changeOf(2), changeOf(1, { nonce: '9' })], claims: [claimOf('a', 1)] }));
    t.strictSame(await tables.hasChanges('a', [changeOf(1), changeOf(2)]), [true, false]);
    t.strictSame(await contents('a'), NOTHING);
  });

  test('a claim replaces the one of its id, and stays in its sale', async (t, { save, contents }) => {
    const [first, other] = [claimOf('a', 'x', { attempt: 'try', deadline: NOW }), claimOf('a', 'X')];
    await save('a', { claims: [first, other] });
    await save('b', { claims: [claimOf('b', 'x')] });
    const sold = claimOf('a', 'x', { state: 'sold', rev: 2, order: '7', refunds: { k: 1 }, paid_at: 1.5 });
    await save('a', { claims: [sold] });
    t.strictSame(await contents('a'), { ...NOTHING, claims: [other, sold] });
  });

  test('any text and any time comes back exactly', async (t, { save, contents }) => {
    const times = [0, -1, Number.MAX_SAFE_INTEGER, NOW + 0.5];
    const claims = ODD_TEXTS.map((text, index) =>
      claimOf('a', 100 + index, { order: text, sku: text, refunds: { [text]: 1 }, expires_at: times[index % 4] }),
    );
    const news = ODD_TEXTS.map((order) => ({ order, expires_at: NOW, reports: [{ how: 'confirm' }] }));
    const adjustments = ODD_TEXTS.map((key, seq) => ({ key, delta: -seq - 1, seq }));
    await save('a', { claims, news, adjustments });
    t.strictSame(await contents('a'), {
      claims,
      requests: {},
      news: news.toSorted(byText('order')),
      adjustments: adjustments.toSorted(byText('key')),
    });
  });

  test('a request stays as it was first saved, until its claim leaves the queue', async (t, { save, contents }) => {
    const queued = (id) => claimOf('a', id, { state: 'queued', place: id });
    const large = 'QUJD'.repeat(400_000);
    await save('a', { claims: [1, 2, 3].map(queued), requests: { 'a.1': 'one', 'a.2': large, 'a.3': 'three' } });
    await save('a', { claims: [queued(1)], requests: { 'a.1': large, 'a.2': 'again' } });
    await save('a', { claims: [{ ...queued(3), state: 'sold' }] });
    await save('a', { claims: [{ ...queued(4), state: 'failed' }], requests: { 'a.4': 'four' } });
    const { requests } = await contents('a');
    t.strictSame(Object.keys(requests).sort(), ['a.1', 'a.2']);
    t.equal(requests['a.1'], 'one');
    t.ok(requests['a.2'] === large);
  });

  test('news and adjustments are replaced, and news is forgotten when it expires', async (t, { save, contents }) => {
    const news = (order, expires_at) => ({ order, expires_at });
    await save('a', { news: [news('1', NOW), news('2', NOW), news('3', NOW + 1)] });
    await save('b', { news: [news('1', NOW)] });
    await save('a', { news: [news('2', NOW + 9)], adjustments: [{ key: 'k', delta: 1, seq: 1 }] });
    await save('a', { forgetNewsTo: NOW, adjustments: [{ key: 'k', delta: -2, seq: 5 }] });
    t.strictSame(await contents('a'), {
      ...NOTHING,
      news: [news('2', NOW + 9), news('3', NOW + 1)],
      adjustments: [{ key: 'k', delta: -2, seq: 5 }],
    });
    t.strictSame((await contents('b')).news, [news('1', NOW)]);
  });

  test("a buyer's units are those that are taken, in sales that are not archived", async (t, { tables, save }) => {
    const states = ['queued', 'held', 'in_doubt', 'sold', 'expired', 'released', 'failed', 'refund_due', 'refunded'];
    const buyer = 'ann';
    const claims = states.map((state, index) => claimOf('a', index, { buyer, state, quantity: 2 ** index }));
    await save('a', { claims: [...claims, claimOf('a', 'other', { buyer: 'Ann' })] });
    await save('b', { claims: [claimOf('b', 1, { buyer })] });
    await save('c', { claims: [claimOf('c', 1, { buyer, state: 'released' })] });
    const row = blankRow('d');
    await save('d', {
      claims: [claimOf('d', 1, { buyer })],
      row: { ...row, terms: { ...row.terms, archived: 'sealed' } },
    });
    t.strictSame(Object.fromEntries(await tables.unitsOf(buyer)), { a: 15, b: 1 });
    t.equal((await tables.unitsOf('nobody')).size, 0);
  });

  test('work that throws leaves nothing, and frees the lock', async (t, { tables, contents }) => {
    const failure = new Error('the work failed');
    const failing = tables.withLock('a', async (locked) => {
      await locked.save({ claims: [claimOf('a', 1)], changes: [changeOf(1)], row: { ...locked.row, recovery: 'r' } });
      throw failure;
    });
    t.equal(await failing.catch((error) => error), failure);
    t.strictSame(await contents('a'), NOTHING);
    t.strictSame(await tables.hasChanges('a', [changeOf(1)]), [false]);
    t.strictSame(await tables.withLock('a', async ({ row }) => row), blankRow('a'));
  });

  test('a lock hides its writes until the commit, and holds up no reader and no other sale', async (t, context) => {
    const { tables, save, contents } = context;
    await tables.withLock('a', async (locked) => {
      await locked.save({ claims: [claimOf('a', 1)], row: { ...locked.row, recovery: 'r' } });
      t.strictSame(await tables.readRows(['a']), [blankRow('a')]);
      await save('b', { claims: [claimOf('b', 1)] });
    });
    t.strictSame((await contents('a')).claims, [claimOf('a', 1)]);
  });

  test('locks of one sale run one after another, also while it has no row', async (t, { tables }) => {
    const advance = () =>
      tables.withLock('a', async (locked) => {
        const { row } = locked;
        const seq = row.head.seq + 1;
        await nextTurn();
        await locked.save({ row: { ...row, head: { ...row.head, seq } } });
        return seq;
      });
    const seqs = await Promise.all(Array.from({ length: 8 }, advance));
    t.strictSame(seqs.sort(), [1, 2, 3, 4, 5, 6, 7, 8]);
  });

  test('many sales are written at once, and one whose work fails stops no other', async (t, { tables }) => {
    const names = Array.from({ length: 40 }, (_, index) => `sale${index}`);
    const advance = (name) =>
      tables.withLock(name, async ({ row, save }) => {
        const seq = row.head.seq + 1;
        await save({ row: { ...row, head: { ...row.head, seq } }, changes: [changeOf(seq)] });
        if (name === 'sale20') throw new Error('no');
        await save({ claims: [claimOf(name, seq)] });
      });
    const outcomes = await Promise.allSettled([...names, ...names.toReversed()].map(advance));
    t.equal(outcomes.filter(({ status }) => status === 'rejected').length, 2);
    t.strictSame(
      (await tables.readRows(names)).map(({ head }) => head.seq),
      names.map((name) => (name === 'sale20' ? 0 : 2)),
    );
    t.equal((await tables.readContents('sale39')).claims.length, 2);
    t.strictSame(await tables.hasChanges('sale20', [changeOf(1)]), [false]);
  });

  test('a write and a read may be larger than one statement or page', async (t, { tables, save, contents }) => {
    const claims = Array.from({ length: 5200 }, (_, index) => claimOf('a', 10_000 + index));
    const changes = claims.slice(0, 1100).map((claim, index) => changeOf(index + 1, { claim }));
    await save('a', { claims, changes });
    t.ok(JSON.stringify((await contents('a')).claims) === JSON.stringify(claims));
    t.equal((await tables.hasChanges('a', changes)).filter(Boolean).length, changes.length);
  });
}
