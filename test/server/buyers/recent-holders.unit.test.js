import t from 'tap';
import { SharedMemory } from '../../../dist/src/lib/shared-memory.js';
import { RecentHolders } from '../../../dist/src/server/buyers/recent-holders.js';

t.test('a holder has priority on every worker, for 200 requests and 30 minutes', async (t) => {
  let now = Date.UTC(2030, 0);
  const shared = { memory: new SharedMemory(), clock: { now: () => now } };
  const [one, other] = [1, 2].map(() => new RecentHolders([{ read: ({ sid }) => sid }], shared));
  one.add({ sid: 'ann' });
  t.notOk(other.takePriority({ sid: 'stranger' }));
  t.notOk(other.takePriority({}));
  t.equal(Array.from({ length: 300 }).filter(() => other.takePriority({ sid: 'ann' })).length, 200);

  one.add({ sid: 'bob' });
  now += 29 * 60_000;
  t.ok(other.takePriority({ sid: 'bob' }));
  now += 60_000;
  t.notOk(other.takePriority({ sid: 'bob' }));
});
