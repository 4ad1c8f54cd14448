import { createRequire } from 'node:module';
import { createServer } from 'node:net';
import t from 'tap';
import { readSource } from '../../dist/src/config/source.js';
import { Worker } from '../../dist/src/server/worker.js';
import { startGateway, writeConfig } from '../support/gateway.js';
import { freePort } from '../support/scratch.js';
import { listen } from '../support/shop.js';
import { inspect, message, startRelay } from './support.js';

const build = (t, events) => Worker.build(readSource(writeConfig(t, { events }), {}));

t.test("a broker's client is loaded only when the config uses it", async (t) => {
  const { cache } = createRequire(import.meta.url);
  const loaded = () => ['amqplib', 'kafkajs'].filter((name) => Object.keys(cache).some((path) => path.includes(name)));
  await startGateway(t, { sales: { shoe: { sku: 'shoe', stock: 1 } } });
  t.same(loaded(), []);
  const nowhere = `127.0.0.1:${await freePort()}`;
  await (await startRelay(t, { amqp: { url: `amqp://${nowhere}`, exchange: 'a' } })).publish([message('a')]);
  t.same(loaded(), ['amqplib']);
  await (await startRelay(t, { kafka: { brokers: nowhere, topic: 'a' } })).publish([message('a')]);
  t.same(loaded(), ['amqplib', 'kafkajs']);
});

t.test("options may be written as the brokers' own tools have them", async (t) => {
  const sasl = { mechanism: 'SCRAM-SHA-256', username: 'a', password: 1234 };
  const { config } = await build(t, {
    amqp: { url: ' AMQPS://user:pass@rabbit// ', exchange: 'sluice' },
    kafka: { brokers: 'a:9092, b:9092,', topic: 'sluice', tls: 'on', sasl },
  });
  t.equal(config.events.amqp.url, 'amqps://user:pass@rabbit//');
  t.has(config.events.kafka, {
    brokers: ['a:9092', 'b:9092'],
    tls: {},
    sasl: { mechanism: 'scram-sha-256', password: '1234' },
  });
});

t.test('a server that resets the connection at once is taken for a mismatch of TLS', async (t) => {
  const server = createServer((socket) => socket.once('data', () => socket.resetAndDestroy()));
  const address = `127.0.0.1:${await listen(t, server)}`;
  const amqp = { url: `amqp://${address}`, exchange: 'a' };
  t.match(await inspect(t, { amqp }), /^failed url: .* if it expects TLS, write amqps:/);
  for (const options of [{ amqp: { ...amqp, tls: true } }, { kafka: { brokers: address, topic: 'a', tls: true } }]) {
    t.match(await inspect(t, options), /^failed tls: the TLS handshake with .* failed/);
  }
});

t.test('a mistake is refused at its key, without showing the password', async (t) => {
  const amqp = (options) => ({ amqp: { url: 'amqp://rabbit', exchange: 'sluice', ...options } });
  const kafka = (options) => ({ kafka: { brokers: 'kafka:9092', topic: 'sluice', ...options } });
  const mistakes = [
    [amqp({ url: 'http://user:hunter2@rabbit' }), 'amqp.url: expected a URL such as amqp://'],
    [amqp({ url: 'amqp://user:hunter2' }), 'amqp.url: expected a URL such as amqp://'],
    [amqp({ url: 'amqp://user:hunter2#@rabbit' }), 'amqp.url: expected a URL with its password percent-encoded'],
    [amqp({ url: 'amqp://rabbit?password=hunter2' }), 'without a query'],
    [amqp({ url: 'amqp://rabbit/100%' }), 'amqp.url: expected a URL such as amqp://'],
    [amqp({ exchange: 'x'.repeat(256) }), 'amqp.exchange: expected a name of 1 to 255 bytes'],
    [amqp({ tls: { ca: 'none.pem' } }), 'amqp.tls: expected PEM files that can be read (ENOENT'],
    [amqp({ tls: { ca: 'gateway.yaml' } }), 'amqp.tls: expected PEM files that can be read'],
    [amqp({ tls: { cert: '-----BEGIN hunter2', key: '-----BEGIN hunter2' } }), 'PEM files that can be read (ENOENT)'],
    [kafka({ ssl: true }), 'unknown key "ssl"; did you mean "tls"?'],
    [amqp({ tls: { cert: 'cert.pem' } }), 'amqp.tls: expected "cert" and "key" together'],
    [kafka({ brokers: 'kafka' }), 'kafka.brokers: expected an address such as kafka.internal:9092'],
    [kafka({ brokers: ['SASL_SSL://kafka:9092'] }), 'kafka.brokers[0]: expected an address such as'],
    [kafka({ sasl: 'user:hunter2' }), 'kafka.sasl: expected a map'],
    [kafka({ topic: 'my orders' }), 'kafka.topic: expected a name of up to 249'],
    [kafka({ sasl: { mechanism: 'gssapi', username: 'a', password: 'hunter2' } }), 'expected plain, scram-sha-256 or'],
  ];
  for (const [events, expected] of mistakes) {
    const { message } = await build(t, events).catch((error) => error);
    t.match(message, expected);
    t.notMatch(message, 'hunter2');
  }
});
