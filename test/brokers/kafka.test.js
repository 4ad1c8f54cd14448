import { createHook } from 'node:async_hooks';
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { startKafka } from '../support/brokers.js';
import { freePort } from '../support/scratch.js';
import { makeCertificate } from '../support/tls.js';
import { manualClock, until } from '../support/wait.js';
import { brokerContract } from './contract.js';
import { inspect, message, startRelay } from './support.js';

const kafka = await startKafka(t);
const tls = makeCertificate(t);
const user = { username: 'sluice', password: 'test-password' };
const isConfirmed = async (relay, id) => (await relay.outcomes([message(id)]))[0] === 'confirmed';

brokerContract(t, 'kafka', kafka);

t.test('a message asks for all replicas, and is not sent again when its acknowledgement is lost', async (t) => {
  const relay = await startRelay(t, { kafka: await kafka.declare('lost') });
  const arrived = await kafka.read('lost');
  const acks = [];
  // After the header and the client's id comes an empty transactional id, and then `acks`.
  kafka.onProduce = (request) => acks.push(request.readInt16BE(12 + request.readInt16BE(8)));
  kafka.losesAcks = true;
  const publishing = relay.outcomes([message('a'), message('b')]);
  await until(() => arrived.length);
  await kafka.kill();
  kafka.losesAcks = false;
  t.same(await publishing, ['unknown', 'unsent']);
  t.same(await relay.outcomes([message('c')]), ['unsent']);

  await kafka.start();
  await until(() => isConfirmed(relay, 'd'));
  await until(() => arrived.at(-1).id === 'd');
  t.same(
    arrived.map(({ id, key }) => `${id} ${key}`),
    ['a key', 'd key'],
  );
  t.same(acks, [-1, -1]);
  t.equal(relay.causes(/takes messages again/).length, 1);
});

t.test('a connection that is closed while idle costs no message, and is no outage', async (t) => {
  const relay = await startRelay(t, { kafka: await kafka.declare('idle') });
  t.ok(await isConfirmed(relay, 'a'));
  await kafka.kill();
  await kafka.start();
  await relay.admin('/metrics');
  t.ok(await isConfirmed(relay, 'b'));
  t.same(relay.causes(/cannot publish/), []);
});

t.test('a message that becomes late inside the client is not written', async (t) => {
  const clock = manualClock();
  const relay = await startRelay(t, { kafka: await kafka.declare('delayed') }, { clock });
  const sendBy = clock.now();
  let writes = 0;
  kafka.onProduce = () => writes++;
  // Time passes once the publisher has looked at the clock.
  const { now } = clock;
  clock.now = () => {
    if (/kafkajs/.test(new Error().stack)) clock.advance(1);
    return now();
  };
  t.same(await relay.outcomes([message('a', { sendBy })]), ['unsent']);
  t.equal(writes, 0);
});

t.test('a reload keeps the connection unless its options change, and an idle one sets no timers', async (t) => {
  const options = { kafka: await kafka.declare('kept') };
  const relay = await startRelay(t, options);
  await relay.publish([message('a')]);
  const made = [];
  const hook = createHook({ init: (_id, type) => made.push(type) }).enable();
  t.teardown(() => hook.disable());
  await sleep(100);
  t.ok(made.filter((type) => type === 'Timeout').length < 5);

  const [before] = kafka.clients.slice(-1);
  await relay.reload({ options: { ...options, label: 'new' } });
  t.ok(await isConfirmed(relay, 'b'));
  t.equal(kafka.clients.at(-1), before);
  t.notOk(before.destroyed);
  await relay.reload({ options: { kafka: await kafka.declare('other') } });
  await until(() => before.destroyed);
  t.ok(await isConfirmed(relay, 'c'));
});

for (const mechanism of ['plain', 'scram-sha-256', 'scram-sha-512']) {
  t.test(`messages go over TLS, after a login with ${mechanism}`, async (t) => {
    const sasl = { ...user, mechanism };
    const cluster = await startKafka(t, { size: 1, tls, sasl });
    const options = { ...(await cluster.declare('secure')), tls: { ca: tls.cert }, sasl };
    t.ok(await isConfirmed(await startRelay(t, { kafka: options }), 'a'));
    const found = await inspect(t, { kafka: { ...options, sasl: { ...sasl, password: 'wrong' } } });
    t.equal(found, 'failed sasl: Kafka refused the user "sluice" or its password');
  });
}

t.test('a client certificate is shown, from files as Windows saves them', async (t) => {
  const cluster = await startKafka(t, { size: 1, tls: { ...tls, ca: tls.cert } });
  const [cert, key] = [tls.cert, tls.key].map((file) => {
    writeFileSync(`${file}.txt`, `\ufeff${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`);
    return `${file}.txt`;
  });
  const options = { ...(await cluster.declare('mutual')), tls: { ca: cert } };
  // The server's alert can be overtaken by its reset.
  t.match(await inspect(t, { kafka: options }), /^failed \w+: .* (?:wants a client certificate|closed the connection)/);
  t.ok(await isConfirmed(await startRelay(t, { kafka: { ...options, tls: { ca: cert, cert, key } } }), 'a'));
});

t.test('each mistake in the options is named at its key', async (t) => {
  const good = await kafka.declare('checked');
  const { brokers } = await startKafka(t, { size: 1, tls, sasl: { ...user, mechanism: 'plain' } });
  const [trusting, dead] = [{ brokers, tls: { ca: tls.cert } }, `127.0.0.1:${await freePort()}`];
  kafka.missingTopics.push('missing');
  const mistakes = [
    [{}, /^ok kafka: Kafka has the topic "checked", and its 4 partitions answer$/],
    [{ brokers: `${dead}, ${kafka.brokers[0]}` }, /^ok kafka/],
    [{ brokers: dead }, /^failed brokers: nothing listens at 127.0.0.1:\d+$/],
    [{ topic: 'missing' }, /^failed topic: Kafka has no topic "missing"; create it first$/],
    [{ tls: true }, /^failed tls: the TLS handshake with .* failed/],
    [{ sasl: user }, /^failed sasl: Kafka does not use SASL on this port$/],
    [{ brokers }, /^failed brokers: .* closed the connection; does it need "tls" or "sasl"\?$/],
    [{ brokers, tls: true }, /^failed tls: the certificate of .* is not trusted/],
    [trusting, /^failed brokers: .* closed the connection; does it need "sasl"\?$/],
    [{ ...trusting, sasl: { ...user, mechanism: 'SCRAM-SHA-512' } }, /^failed sasl: .* not offer the mechanism scram/],
  ];
  for (const [options, expected] of mistakes) t.match(await inspect(t, { kafka: { ...good, ...options } }), expected);
  t.match(await inspect(t, { kafka: good, from: 'missing' }), /^ok kafka.*\nfailed from: Kafka has no topic "missing"/);

  const relay = await startRelay(t, { kafka: { ...good, topic: 'missing' } });
  t.same(await relay.outcomes([message('a')]), ['unsent']);
  t.same(relay.causes(/cannot publish/), ['Kafka has no topic "missing"; create it first']);
});

t.test('a leader that cannot be reached at its advertised address is named, and nothing is unknown', async (t) => {
  const cluster = await startKafka(t, { size: 1 });
  cluster.advertisedPort = await freePort();
  const options = { kafka: await cluster.declare('hidden') };
  const cause = `nothing listens at 127.0.0.1:${cluster.advertisedPort} (which the cluster advertises)`;
  t.equal(await inspect(t, options), `failed brokers: ${cause}`);
  t.same(await (await startRelay(t, options)).publish([message('a')]), [
    { outcome: 'unsent', reason: 'unavailable', cause },
  ]);
});
