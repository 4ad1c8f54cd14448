import { readFileSync } from 'node:fs';
import t from 'tap';
import { databaseOn } from '../simulation/database/client.js';
import { DatabaseServer } from '../simulation/database/server.js';
import { startJob } from '../simulation/jobs.js';
import { patch, SAFEGUARDS } from '../simulation/safeguards.js';
import { setupOf } from '../simulation/setups.js';
import { testSharedTables } from './support/shared-tables-contract.js';
import { testSaleTables } from './support/tables-contract.js';

const ROUNDS = 4;

const job = await startJob();
t.teardown(job.close);
const play = (seed, trace) => job.play({ seed, setup: setupOf(seed), trace });

t.test('every promise holds in the first rounds', async (t) => {
  for (let seed = 1; seed <= ROUNDS; seed++) {
    const { setup, counts, failure } = await play(seed);
    t.equal(failure, undefined, `seed ${seed}, ${setup}: ${counts.faults} faults, ${counts.orders} orders`);
  }
});

t.test('a restock through a gateway that has just joined survives its death and a flush', async (t) => {
  t.equal((await job.play({ seed: 13, setup: 'journals', focus: ['unseen-gateway', 'restock'] })).failure, undefined);
});

t.test('a seed gives the same trace in a new process as after other rounds', async (t) => {
  const fresh = await startJob();
  t.teardown(fresh.close);
  const [first, again] = await Promise.all([
    play(2, 'digest'),
    fresh.play({ seed: 2, setup: setupOf(2), trace: 'digest' }),
  ]);
  t.strictSame(again, first);
  t.not((await play(1, 'digest')).digest, first.digest);
});

t.test('a round fails without the check of per_user', async (t) => {
  const broken = await startJob('limit-check');
  t.teardown(broken.close);
  const { setup, focus } = SAFEGUARDS['limit-check'];
  t.match(await broken.play({ seed: 1, setup, focus }), { failure: { check: 'above per_user' } });
});

t.test('every safeguard that the simulation can leave out is still in the code', async (t) => {
  for (const [name, { edits }] of Object.entries(SAFEGUARDS)) {
    for (const [file] of edits) {
      const url = new URL(`../dist/src/ledger/${file}`, import.meta.url);
      const text = readFileSync(url, 'utf8');
      t.ok(patch(name, url.href, text) !== text, name);
    }
  }
});

t.test('the simulated database keeps the contracts of the real ones', async (t) => {
  const open = () => databaseOn(new DatabaseServer(), () => ({ toServer: setImmediate, toClient: setImmediate }));
  testSaleTables(t, () => open().sales);
  testSharedTables(t, open);
});
