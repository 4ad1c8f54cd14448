// The only file that starts RabbitMQ, which costs seconds of CPU. Other features' tests of it are in cases/.
import { readFileSync } from 'node:fs';
import t from 'tap';
import { startRabbit } from '../support/brokers.js';
import { sluice, writeConfig } from '../support/gateway.js';
import { freePort } from '../support/scratch.js';
import { startShop } from '../support/shop.js';
import { makeCertificate } from '../support/tls.js';
import { until } from '../support/wait.js';
import eventCases from './cases/events.js';
import orderCases from './cases/orders.js';
import { brokerContract } from './contract.js';
import { inspect, message, startRelay } from './support.js';

const tls = makeCertificate(t, 'DNS:localhost');
const rabbit = await startRabbit(t, { tls });
const at = (credentials, path = '') => `amqp://${credentials}@127.0.0.1:${rabbit.port}${path}`;

brokerContract(t, 'amqp', rabbit);

t.test('messages are persistent, and one that no queue takes is unsent', async (t) => {
  const relay = await startRelay(t, { amqp: await rabbit.declare('picky', { types: ['wanted'] }) });
  const arrived = await rabbit.read('picky');
  const results = await relay.publish(['wanted', 'other', 'wanted'].map((type, n) => message(`m${n}`, { type })));
  const cause = 'no queue is bound to the exchange "picky" for "other"';
  t.same(results, [
    { outcome: 'confirmed' },
    { outcome: 'unsent', reason: 'unroutable', cause },
    { outcome: 'confirmed' },
  ]);
  await until(() => arrived.length === 2);
  t.has(arrived[0].properties, { deliveryMode: 2, contentType: 'application/json', correlationId: 'm0' });
});

t.test('a message that a full queue refuses is unknown, since another queue may have it', async (t) => {
  const queue = { maxLength: 0, arguments: { 'x-overflow': 'reject-publish' } };
  const relay = await startRelay(t, { amqp: await rabbit.declare('full', { queue }) });
  await rabbit.declare('beside');
  await rabbit.channel.bindQueue('beside', 'full', '#');
  const arrived = await rabbit.read('beside');
  t.same(await relay.outcomes([message('a'), message('b')]), ['unknown', 'unsent']);
  await until(() => arrived.length);
  t.same(relay.causes(/cannot publish/), ['a queue of the exchange "full" is full, or has failed']);
});

t.test('headers that do not fit in a frame spoil no other message', async (t) => {
  const relay = await startRelay(t, { amqp: await rabbit.declare('headers') });
  const results = await relay.publish([
    message('a'),
    message('b', { headers: { x: 'x'.repeat(200_000) } }),
    message('c'),
  ]);
  t.has(results, [{ outcome: 'confirmed' }, { outcome: 'unsent', reason: 'too_large' }, { outcome: 'confirmed' }]);
});

t.test('a missing exchange is logged once, and used as soon as it is declared', async (t) => {
  const relay = await startRelay(t, { amqp: { url: rabbit.url, exchange: 'later' } });
  t.same(await relay.outcomes([message('a'), message('b')]), ['unsent', 'unsent']);
  await rabbit.declare('later');
  await until(async () => (await relay.outcomes([message('a')]))[0] === 'confirmed');
  t.same(relay.causes(/cannot publish/), ['the virtual host "/" has no exchange "later"; declare it first']);
  t.equal(relay.causes(/takes messages again/).length, 1);
});

t.test('what a user may not publish is unsent, and any password can be written', async (t) => {
  await rabbit.declare('guarded');
  const password = `<<${[...Buffer.from('pä@ss/#')]}>>`;
  await rabbit.evaluate(`rabbit_auth_backend_internal:add_user(<<"reader">>, ${password}, <<>>),
    rabbit_auth_backend_internal:set_permissions(<<"reader">>, <<"/">>, <<".*">>, <<"^$">>, <<".*">>, <<>>)`);
  const url = at(`reader:${encodeURIComponent('pä@ss/#')}`, '/%2F');
  const relay = await startRelay(t, { amqp: { url, exchange: 'guarded' } });
  const refused = { outcome: 'unsent', cause: 'the user "reader" may not use the exchange "guarded"' };
  t.has(await relay.publish([message('a'), message('b')]), [refused, refused]);
});

t.test('a consumer drops what is too large, and outlives its queue', async (t) => {
  const seen = [];
  const handler = async ({ key }) => void seen.push(key);
  const relay = await startRelay(t, { amqp: await rabbit.declare('fickle'), from: 'fickle' }, { handler });
  await rabbit.send('fickle', Buffer.alloc(2 ** 20 + 1), 'large');
  await rabbit.send('fickle', 1, 'small');
  await until(() => seen.length);
  await rabbit.channel.deleteQueue('fickle');
  await until(() => relay.causes(/cannot consume/).length);
  await rabbit.declare('fickle');
  await rabbit.send('fickle', 2, 'again');
  await until(() => seen.length === 2);
  t.same(seen, ['small', 'again']);
  t.equal(relay.causes(/was dropped/).length, 1);
  t.match(relay.causes(/cannot consume/)[0], /the queue "fickle" was deleted/);
});

t.test('messages go over TLS', async (t) => {
  await rabbit.declare('secure');
  const relay = await startRelay(t, { amqp: { url: rabbit.tlsUrl, exchange: 'secure', tls: { ca: tls.cert } } });
  t.same(await relay.outcomes([message('a')]), ['confirmed']);
});

t.test('each mistake in the options is named at its key', async (t) => {
  const good = await rabbit.declare('checked');
  const byAddress = rabbit.tlsUrl.replace('localhost', '127.0.0.1');
  const mistakes = [
    [{}, /^ok amqp: RabbitMQ [\d.]+ at 127.0.0.1:\d+ has the exchange "checked"$/],
    [{ url: `amqp://127.0.0.1:${await freePort()}` }, /^failed url: nothing listens at 127.0.0.1:\d+$/],
    [{ url: (await startShop(t)).url.replace('http', 'amqp') }, /^failed url: .* does not answer in AMQP 0-9-1/],
    [{ url: at('sluice:wrong') }, /^failed url: .* refused the user "sluice" or its password$/],
    [{ url: `${rabbit.url}/shop` }, /^failed url: .* does not have the virtual host "shop", or the user/],
    [{ exchange: 'other' }, /^failed exchange: the virtual host "\/" has no exchange "other"/],
    [{ url: rabbit.tlsUrl.replace('amqps', 'amqp') }, /^failed url: .* if it expects TLS, write amqps:\/\/$/],
    [{ tls: true }, /^failed tls: the TLS handshake with .* failed/],
    [{ url: rabbit.tlsUrl }, /^failed amqp: the certificate of .* is not trusted; set "tls.ca"$/],
    [{ url: byAddress, tls: { ca: tls.cert } }, /^failed tls: the certificate of .* is for another name/],
    [{ url: byAddress, tls: { ca: tls.cert, servername: 'localhost' } }, /^ok amqp/],
  ];
  for (const [options, expected] of mistakes) t.match(await inspect(t, { amqp: { ...good, ...options } }), expected);
  t.match(await inspect(t, { amqp: good, from: 'none' }), /^ok amqp.*\nfailed from: .* has no queue "none"/);
  t.match(await inspect(t, { amqp: { ...good, url: at('a:b') }, from: 'checked' }), /^failed url: [^\n]*$/);
});

t.test('sluice check --connect names the line of events.amqp, and no password', async (t) => {
  const amqp = { exchange: 'sluice', url: at('sluice:hunter2') };
  const file = writeConfig(t, { shop: await startShop(t), events: { amqp } });
  const line = readFileSync(file, 'utf8').split('hunter2')[0].split('\n').length;
  const { code, stdout, stderr } = await sluice(['check', '--connect', '-c', file]);
  t.equal(code, 1);
  const cause = `127.0.0.1:${rabbit.port} refused the user "sluice" or its password`;
  t.match(stderr, `failed  ${file}:${line}:10 events.amqp.url: ${cause}\n`);
  t.notMatch(stdout + stderr, 'hunter2');
});

eventCases(t, rabbit);
orderCases(t, rabbit);
