import { manualClock, until } from '../support/wait.js';
import { message, startRelay } from './support.js';

/** What both brokers must do. `kind` is `amqp` or `kafka`. */
export function brokerContract(t, kind, broker) {
  const target = async (name) => ({ [kind]: await broker.declare(name) });

  t.test('a confirmed message arrives with its id, type, headers and body', async (t) => {
    const relay = await startRelay(t, await target('whole'));
    const arrived = await broker.read('whole');
    const sent = message('a', { body: '{"name":"Zoë"}', headers: { 'accept-language': 'fr' }, replyTo: 'answers' });
    t.same(await relay.publish([sent]), [{ outcome: 'confirmed' }]);
    await until(() => arrived.length);
    t.has(arrived, [{ id: 'a', type: 'test', headers: sent.headers, replyTo: 'answers', json: { name: 'Zoë' } }]);
  });

  t.test('more than a batch holds arrives once, and in order for each key', async (t) => {
    const relay = await startRelay(t, await target('many'));
    const arrived = await broker.read('many');
    const sent = Array.from({ length: 1500 }, (_, n) =>
      message(`m${n}`, { key: `k${n % 7}`, body: JSON.stringify({ n, padding: 'x'.repeat(800) }) }),
    );
    t.same(new Set(await relay.outcomes(sent)), new Set(['confirmed']));
    await until(() => arrived.length >= sent.length);
    const byKey = arrived.map(({ json }) => json.n).toSorted((a, b) => (a % 7) - (b % 7));
    t.equal(byKey.join(), [...sent.keys()].sort((a, b) => (a % 7) - (b % 7)).join());
  });

  t.test('a message whose time has passed is not written', async (t) => {
    const clock = manualClock();
    const relay = await startRelay(t, await target('late'), { clock });
    const arrived = await broker.read('late');
    const results = await relay.publish([
      message('a', { sendBy: clock.now() - 1 }),
      message('b', { sendBy: clock.now() }),
    ]);
    t.has(results, [{ outcome: 'unsent', reason: 'late' }, { outcome: 'confirmed' }]);
    await until(() => arrived.length);
    t.equal(arrived[0].id, 'b');
  });

  t.test('a broker that stops reading leaves one batch unknown, and all behind it unsent', async (t) => {
    const relay = await startRelay(t, await target('blocked'));
    const arrived = await broker.read('blocked');
    await relay.publish([message('before')]);
    t.equal(await relay.isReady(), true);
    await broker.block();
    t.teardown(broker.unblock);
    const sent = Array.from({ length: 12_000 }, (_, n) => message(`m${n}`));
    const results = await relay.publish(sent, 300);
    const written = results.findIndex(({ outcome }) => outcome === 'unsent');
    t.equal(written, 1000);
    t.equal(results[written - 1].outcome, 'unknown');
    t.same(new Set(results.slice(written).map(({ reason }) => reason)), new Set(['unavailable']));
    t.match(results.at(-1).cause, /too many messages are waiting/);
    await until(async () => !(await relay.isReady()));

    await broker.unblock();
    await until(async () => (await relay.outcomes([message('after')]))[0] === 'confirmed');
    await until(() => arrived.at(-1)?.id === 'after');
    t.equal(arrived.length, written + 2, 'nothing was sent twice, and nothing unsent arrived');
  });

  t.test('a message is acknowledged only once it is handled, and a reload keeps the consumer', async (t) => {
    const options = { ...(await target('requests')), from: 'answers', label: 'old' };
    await broker.declare('answers');
    const seen = [];
    let isFailing = true;
    const handler = async ({ key, body }, label) => {
      seen.push(`${label} ${key} ${body}`);
      if (isFailing && key === 'second') throw new Error('Redis is down');
    };
    await broker.send('answers', 1, 'first');
    const relay = await startRelay(t, options, { handler });
    await until(() => seen.includes('old first 1'));
    await relay.reload({ options: { ...options, label: 'new' } });
    await broker.send('answers', 2, 'second');
    await until(() => seen.filter((line) => line === 'new second 2').length >= 2);
    t.same(relay.causes(/could not be handled/), ['Redis is down']);
    t.same(relay.causes(/cannot consume/), []);
    await relay.stop();

    isFailing = false;
    seen.length = 0;
    await startRelay(t, options, { handler });
    await until(() => seen.length, 40_000);
    t.same(seen, ['old second 2']);
  });
}
