import t from 'tap';
import { SheddingQueue } from '../../dist/src/lib/shedding-queue.js';

/** A server that takes `capacity` items in each millisecond of a held clock. Each item is the time of its arrival. */
function server({ capacity = 5, toleratedWait = 'auto' } = {}) {
  let now = 0;
  const [served, shed] = [[], []];
  const queue = new SheddingQueue({
    capacity: 100_000,
    // This one is by the real clock, which no case lets run.
    maxWait: 1,
    toleratedWait: () => toleratedWait,
    onShed: (since) => shed.push(now - since),
    now: () => now,
  });
  function run(milliseconds, arrivals, takes = capacity) {
    for (const end = now + milliseconds; now < end; now++) {
      for (let count = 0; count < arrivals; count++) {
        queue.countArrival();
        queue.join(now);
      }
      for (let count = 0; count < takes && queue.length > 0; count++) served.push(now - queue.shift());
      queue.shedLate();
    }
  }
  return { queue, run, served, shed };
}

const longest = (waits) => waits.reduce((a, b) => Math.max(a, b), 0);

t.test('a queue that replaces another in an overload goes on shedding', async (t) => {
  const [before, continued, fresh] = [server(), server(), server()];
  before.run(3000, 2);
  before.run(1000, 10);
  continued.queue.continueFrom(before.queue);
  for (const { run } of [continued, fresh]) run(1000, 10);
  t.ok(longest(continued.served) <= 51, 'nobody waits for long');
  t.equal(fresh.shed.length, 0, 'a queue that knows nothing takes the load for a surge');
});

t.test(
  'at twice the capacity, as many are served as ever, none waits for the tolerated time, and it ends',
  async (t) => {
    const { queue, run, served, shed } = server();
    run(3000, 2);
    run(5000, 10);
    t.equal(served.length, 3000 * 2 + 5000 * 5);
    t.ok(longest(served) < 250 && longest(shed) < 250, `${longest(served)}, ${longest(shed)}`);
    t.ok(longest(served.slice(-20_000)) <= 51, 'once it is known, the wait is a fifth of that');
    t.equal(longest(shed.slice(-20_000)), 0, 'and the rest are refused at once');
    t.ok(queue.isOverloaded);
    run(1500, 2);
    t.notOk(queue.isOverloaded);
  },
);

t.test('a queue that grows slowly is noticed as early in its wait as one that grows fast', async (t) => {
  const { run, served } = server();
  run(3000, 2);
  run(5000, 6);
  t.ok(longest(served) < 150, `${longest(served)}`);
});

t.test('an opening waits in order, and nobody is shed, also after an hour of quiet', async (t) => {
  const { run, served, shed } = server({ capacity: 2 });
  for (let opening = 0; opening < 2; opening++) {
    run(1000, 5);
    run(60_000, 0);
  }
  t.same([served.length, shed.length, longest(served)], [10_000, 0, 1500]);
});

t.test('an opening whose last buyers are accepted late sheds nobody either', async (t) => {
  const { run, shed } = server({ capacity: 1 });
  run(1500, 2);
  run(200, 0);
  run(700, 2);
  run(3000, 0);
  t.equal(shed.length, 0);
});

t.test('a surge that does not end is an overload after two seconds', async (t) => {
  const { run, shed } = server();
  run(2000, 10);
  t.equal(shed.length, 0);
  run(1500, 10);
  t.ok(shed.length > 0);
});

t.test('a short stall sheds nobody', async (t) => {
  const { run, shed } = server();
  run(3000, 3);
  run(400, 3, 0);
  run(3000, 3);
  t.equal(shed.length, 0);
});

t.test('a long queue that neither grows nor shrinks is an overload', async (t) => {
  const { queue, run } = server();
  run(500, 10);
  run(3000, 5);
  t.ok(queue.length <= 5 * 51, `${queue.length}`);
});

t.test('a wait that is given is tolerated in full, even while the queue grows', async (t) => {
  const { run, shed } = server({ toleratedWait: 250 });
  run(3000, 2);
  run(450, 10);
  t.equal(shed.length, 0);
  run(200, 10);
  t.ok(shed.length > 0);
});

t.test('off sheds nobody', async (t) => {
  const { run, shed } = server({ toleratedWait: 'off' });
  run(5000, 10);
  run(5000, 0);
  t.equal(shed.length, 0);
});
