const NOW = Date.parse('2027-01-01T00:00:00Z');
const ODD_VALUE = { order: "'); drop table sluice_pending; -- \\ ? $1 a\0b \ud800 😀", answer: 'long'.repeat(30_000) };

const rowOf = (id, more = {}) => ({ id, kind: 'owed', sale: 'phone', value: { op: 'undo', id }, ...more });
const entryOf = (name, revision, changed_at = NOW) => ({
  ...{ name, revision, changed_at, source: 'api' },
  definition: { sku: [{ id: `${name} ${revision} ${changed_at}`, units: 1 }], stock: revision },
});
const sortedBy = (member, items) => items.toSorted((a, b) => (a[member] < b[member] ? -1 : 1));

/** What every `SharedTables` must do. `open(t)` gives ones that are empty, for each test. */
export function testSharedTables(t, open) {
  const test = (name, body) =>
    t.test(name, async (t) => {
      const { pending, catalogue, indexMarks } = await open(t);
      await body(t, {
        ...{ pending, catalogue, indexMarks },
        write: (id, beat, changes) =>
          pending.write({ owner: { id, beat }, add: [], adopt: [], remove: [], ...changes }),
        ids: async (query) => (await pending.read({ limit: 100, ...query })).map(({ id }) => id).join(' '),
        async contents() {
          const { entries, opened } = await catalogue.read();
          return { entries: sortedBy('name', entries), opened: opened.toSorted() };
        },
      });
    });

  test('pending rows come back as written, by id, and by any filter', async (t, { pending, write, ids }) => {
    const odd = rowOf('c', { kind: 'report', sale: '', value: ODD_VALUE });
    await write('one', 1, { add: [odd, rowOf('a')] });
    await write('two', 1, { add: [rowOf('b', { sale: 'Phone' }), rowOf('d', { kind: 'callback', sale: '' })] });
    t.strictSame(await pending.read({ ids: ['c', 'a', 'none'], limit: 9 }), [rowOf('a'), odd]);
    t.equal(await ids({}), 'a b c d');
    t.equal(await ids({ after: 'a', limit: 2 }), 'b c');
    t.equal(await ids({ kinds: ['report', 'callback'] }), 'c d');
    t.equal(await ids({ kinds: ['owed'], sale: 'phone' }), 'a');
    t.equal(await ids({ sale: '', owner: 'two' }), 'd');
  });

  test('a repeated write changes nothing, and adopting revives no row', async (t, { pending, write, ids }) => {
    await write('one', 1, { add: [rowOf('a'), rowOf('b'), rowOf('c')] });
    await write('two', 1, { adopt: ['a', 'gone'], remove: ['c', 'gone'] });
    await write('one', 2, { add: [rowOf('a', { value: 'other' }), rowOf('d')], remove: ['d'] });
    t.strictSame(await pending.read({ owner: 'two', limit: 9 }), [rowOf('a')]);
    t.equal(await ids({}), 'a b');
  });

  test('an owner is removed only at the beat that was read', async (t, { pending, write, ids }) => {
    await write('one', 1, { add: [rowOf('a')] });
    await write('one', -2);
    await pending.removeOwner({ id: 'one', beat: 1 });
    t.strictSame(await pending.readOwners(), [{ id: 'one', beat: -2 }]);
    await pending.removeOwner({ id: 'one', beat: -2 });
    t.strictSame(await pending.readOwners(), []);
    t.equal(await ids({}), 'a');
  });

  test('the catalogue keeps the latest entry of each name, in any order', async (t, { catalogue, contents }) => {
    t.strictSame(await contents(), { entries: [], opened: [] });
    await catalogue.add({ entries: [entryOf('b', 2), entryOf('a', 2), entryOf('c', 2)], opened: ['b'] });
    await Promise.all([
      catalogue.add({ entries: [entryOf('a', 1, NOW + 9), entryOf('b', 3, NOW - 9)], opened: ['b', 'A'] }),
      catalogue.add({ entries: [entryOf('c', 2, NOW + 1), entryOf('b', 2, NOW + 9)], opened: [] }),
    ]);
    t.strictSame(await contents(), {
      entries: [entryOf('a', 2), entryOf('b', 3, NOW - 9), entryOf('c', 2, NOW + 1)],
      opened: ['A', 'b'],
    });
  });

  test('a catalogue of thousands comes back whole', async (t, { catalogue, contents }) => {
    const names = Array.from({ length: 5001 }, (_, index) => `sale-${index}`).sort();
    const batch = { entries: names.map((name) => entryOf(name, 1)), opened: names };
    await catalogue.add(batch);
    t.equal(JSON.stringify(await contents()), JSON.stringify(batch));
  });

  test("a worker's mark is replaced, and removed only as it was read", async (t, { indexMarks }) => {
    const markOf = (worker, seq) => ({ worker, mark: { seq, nonce: `${seq}7`, at: NOW + seq } });
    for (const row of [markOf('one', 1), markOf('two', 2), markOf('one', 3)]) await indexMarks.save(row);
    await indexMarks.remove(markOf('one', 1));
    t.strictSame(sortedBy('worker', await indexMarks.read()), [markOf('one', 3), markOf('two', 2)]);
    await indexMarks.remove(markOf('two', 2));
    t.strictSame(await indexMarks.read(), [markOf('one', 3)]);
  });
}
