import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Ajv } from 'ajv';
import t from 'tap';
import { parse } from 'yaml';
import { ROUTE_KEYS, TOP_KEYS } from '../../dist/src/config/config.js';
import { runCommand } from '../support/commands.js';
import { ROOT, startGateway, writeConfig } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { saleConfig } from '../support/sale.js';
import { freePort } from '../support/scratch.js';
import { startShop } from '../support/shop.js';

const shop = await startShop(t);
const SECRET = 'a secret of the tests, with enough characters';
const BY_ADDRESS = { 'rate-limit': { limits: { by: 'ip', rate: '5/s' } } };

/** A gateway logs at start what `sluice check` warns of. */
async function warningsOf(t, edit) {
  const config = saleConfig({ shop, on_success: 'hold' });
  edit(config, config.routes);
  const { logs, stop } = await startGateway(t, config);
  await stop();
  return logs
    .filter(({ level }) => level === 'warn')
    .map(({ msg }) => msg.replace(/^\S+ /, ''))
    .join('\n');
}

const ROOM = { 'waiting-room': { sale: 'phone', rate: '5/s' } };

/** Puts a room with a lane for the holders of a token before the gate. */
const withMembersLane =
  (more) =>
  (config, [buy]) => {
    Object.assign(config, { secret: SECRET, trusted_proxies: [], jwt: { secret: SECRET } }, more);
    buy.chain.unshift({
      'waiting-room': { sale: 'phone', rate: '5/s', lanes: [{ name: 'gold', where: { 'jwt.tier': 'gold' } }] },
    });
  };

const withSteps =
  (...steps) =>
  (config, [buy]) => {
    Object.assign(config, { secret: SECRET, trusted_proxies: [] });
    buy.chain.unshift(...steps);
  };

const route = (match) => ({ name: 'other', match });

for (const [name, expected, edit] of [
  ['a sound file', /^$/, () => {}],
  [
    'a hidden route',
    /^routes\[2\]: no request gets here.*"other"/,
    (_, routes) => routes.splice(1, 0, route({ path: '/:any' })),
  ],
  [
    'a route that is only partly hidden',
    /^$/,
    (_, routes) => routes.unshift(route([{ method: 'GET', path: '/*' }, { where: { 'query.a': 1 } }])),
  ],
  ['a hidden gate', /no route guards this sale/, (_, routes) => routes.unshift(route({ path: '/ORDERS/*' }))],
  [
    'a refusal after the gate',
    /^routes\[0\].chain\[2\]: "circuit-breaker" can refuse/,
    (_, [buy]) => buy.chain.push('hash-route', 'circuit-breaker'),
  ],
  ['holds that nothing confirms', /^routes\[0\].chain\[0\]: no route confirms/, (_, routes) => routes.splice(1, 1)],
  ['a challenge after the room', /chain\[1\]: a bot takes its place/, withSteps(ROOM, 'challenge')],
  ['a challenge before the room', /^$/, withSteps('challenge', ROOM)],
  ['a lane by a claim', /lanes\[0\].where: one token gets a place/, withMembersLane()],
  ['a lane by a claim of the token that names buyers', /^$/, withMembersLane({ user: 'jwt.sub' })],
  ['a lane by a claim, with accounts', /^$/, withMembersLane({ account: { from: 'jwt.sub' } })],
  ['a limit by address', /trusted_proxies/, (_, [buy]) => buy.chain.unshift(BY_ADDRESS)],
  [
    'the same, once decided',
    /^$/,
    (config, [buy]) => Object.assign(config, { trusted_proxies: [] }) && buy.chain.unshift(BY_ADDRESS),
  ],
]) {
  t.test(`warnings: ${name}`, async (t) =>
    t.match(await warningsOf(t, edit), new RegExp(expected, expected.source === '^$' ? '' : 'm')),
  );
}

t.test('check --connect tries Redis and every server', async (t) => {
  const redis = await startRedis(t);
  const config = saleConfig({ shop, redis: redis.url });
  t.match(await runCommand(['check', '--connect', '-c', writeConfig(t, config)]), {
    code: 0,
    stdout: /ok +redis.*\nok +shop .* gives 200/,
    stderr: /warning: .*starts_at/,
  });
  await redis.call('CONFIG', 'SET', 'maxmemory-policy', 'allkeys-lru');
  config.upstreams.shop.servers.push(`http://127.0.0.1:${await freePort()}`);
  t.match(await runCommand(['check', '--connect', '-c', writeConfig(t, config)]), {
    code: 1,
    stderr: /failed +redis: .*allkeys-lru.*\nfailed +shop .*ECONNREFUSED/,
  });
  t.equal(await redis.call('DBSIZE'), 0);
});

t.test('explain shows route, fields and chain, and changes nothing', async (t) => {
  const file = writeConfig(t, saleConfig({ shop, secret: undefined, user: ['cookie.sid', 'visitor'] }));
  const seen = shop.seen.length;
  const explain = async (...args) => (await runCommand(['explain', '-c', file, ...args])).stdout;
  t.match(
    await explain('https://shop.example//ORDERS?quantity=2', '-b', 'sid=ann', '--json', '{"sku": 42}'),
    /route +buy\n.*body.sku +"42"\n +body.quantity +"2"\n +user +"ann"\n.*1. stock-gate +claims 2 of phone/s,
  );
  t.match(await explain('/orders', '-d', 'sku=042'), /stock-gate +refused with 400 ambiguous_request/);
  t.same([readdirSync(dirname(file)), shop.seen.length], [['gateway.yaml'], seen]);
});

t.test('the JSON Schema has every key, takes the examples, and finds mistakes', async (t) => {
  const schema = JSON.parse((await runCommand(['schema'])).stdout);
  const isValid = new Ajv({ strict: false, inlineRefs: false, code: { optimize: false } }).compile(schema);
  t.same(Object.keys(schema.properties).sort(), TOP_KEYS.toSorted());
  t.same(Object.keys(schema.properties.routes.anyOf[0].items.properties).sort(), ROUTE_KEYS.toSorted());
  const recipes = readdirSync(join(ROOT, 'examples/shops')).map((shop) => `examples/shops/${shop}/gateway.yaml`);
  for (const file of ['gateway.yaml', 'examples/demo/room.yaml', 'deploy/compose/gateway.yaml', ...recipes]) {
    t.ok(isValid(parse(readFileSync(join(ROOT, file), 'utf8'), { merge: true })), file, { errors: isValid.errors });
  }
  const withSale = (sale) => JSON.parse(JSON.stringify(saleConfig({ shop, sale, campaigns: { c: { per_user: 2 } } })));
  for (const sku of [42, { id: 42 }, ['42', { id: 'box', units: 3 }]])
    t.ok(isValid(withSale({ sku, campaign: 'c', outside_window: 'pass' })), { errors: isValid.errors });
  for (const sale of [{ sku: [{ units: 3 }] }, { outside_window: 'sell' }]) t.notOk(isValid(withSale(sale)));
  for (const gate of [{ on_success: 'keep' }, { on_sucess: 'hold' }, { queue: { rate: '1/s', concurrency: 'many' } }])
    t.notOk(isValid(JSON.parse(JSON.stringify(saleConfig({ shop, gate })))));
  t.ok(
    isValid(
      JSON.parse(
        JSON.stringify(saleConfig({ shop, gate: { guests: 'on', queue: { rate: '1/s', concurrency: '8' } } })),
      ),
    ),
  );
});
