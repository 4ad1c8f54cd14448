import { setImmediate as turn } from 'node:timers/promises';
import t from 'tap';
import { Admission } from '../../../dist/src/ledger/client/admission.js';

/** For five seconds of a held clock, 10 claims come every 10 ms, and the store answers 5. Returns how many were shed. */
async function shedOf(t, available, toleratedWait) {
  let [now, shed] = [0, 0];
  performance.now = () => now;
  t.teardown(() => delete performance.now);
  const options = { maxWait: 3_600_000, toleratedWait: () => toleratedWait };
  const admission = new Admission({ available, refuses: () => undefined }, options);
  const calls = [];
  const claim = () => admission.run(1, () => new Promise((resolve) => calls.push(resolve)));
  for (; now < 5000 || calls.length > 0; now += 10) {
    for (let count = 0; now < 5000 && count < 10; count++) claim().then((refusal) => refusal && shed++);
    for (const answer of calls.splice(0, 5)) answer();
    await turn();
  }
  return shed;
}

t.test('claims that keep coming faster than the store answers are shed', async (t) => {
  t.ok((await shedOf(t, 1e6, 'auto')) > 2000);
});

t.test('but not with loop_lag off', async (t) => t.equal(await shedOf(t, 1e6, 'off'), 0));

t.test('nor while they wait for the last units', async (t) => t.equal(await shedOf(t, 99, 'auto'), 0));
