import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { spawnGateway, startGateway, writeConfig } from '../support/gateway.js';
import { writePlugin } from '../support/plugin.js';
import { startRedis } from '../support/redis.js';
import { releasedCli } from '../support/released.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

t.jobs = 4;

const MINUTE = 60_000;
const shop = await startShop(t);

/** `PUT /v1/notes/KEY` writes to a board, and `GET /v1/notes` lists it. */
const notes = writePlugin(t, 'notes', (_options, host) => {
  const board = host.fleet.board('notes');
  host.admin({ method: 'GET', path: '/v1/notes', handle: () => [...board.entries()] });
  const handle = async ({ key }, { value, lifetime }) => ({ reach: await board.set(key, value, lifetime) });
  host.admin({ method: 'PUT', path: '/v1/notes/:key', handle });
  return { onRequest() {} };
});

const configWith = (redis) => ({ shop, redis, plugins: [notes], chain: ['notes'], switches: { banner: false } });
const startSkewed = (t, redis, skew) =>
  startGateway(t, configWith(redis.url), { clock: { now: () => Date.now() + skew } });
const write = (gateway, key, value, lifetime) =>
  gateway.admin(`/v1/notes/${key}`, { method: 'PUT', json: { value, lifetime } });
const entry = async (gateway, key) => (await gateway.admin('/v1/notes')).json.find((note) => note.key === key);
const setSwitch = (gateway, on) => gateway.admin('/v1/switches/banner', { method: 'PUT', json: { on } });
const isOn = async (gateway) => (await gateway.admin('/v1/switches/banner')).json.on;

t.test("an entry begins and ends by Redis's clock, on gateways that are a minute ahead and behind", async (t) => {
  const redis = await startRedis(t);
  const [ahead, behind] = [await startSkewed(t, redis, MINUTE), await startSkewed(t, redis, -MINUTE)];
  await write(behind, 'long', 1, MINUTE);
  const { at, until: end } = await until(() => entry(ahead, 'long'), 10_000);
  t.ok(Math.abs(at - Date.now()) < MINUTE / 2);
  t.equal(end - at, MINUTE);

  await write(ahead, 'short', 1, 1000);
  await write(ahead, 'next', 1);
  await until(async () => (await entry(behind, 'next')) && !(await entry(behind, 'short')), 10_000);
});

t.test('of two gateways that set a switch during an outage, the later wins, whatever their clocks say', async (t) => {
  const redis = await startRedis(t);
  const [ahead, behind] = [await startSkewed(t, redis, MINUTE), await startSkewed(t, redis, -MINUTE)];
  await redis.kill();
  await setSwitch(ahead, false);
  // Longer than either gateway's estimate of Redis's clock can be wrong by.
  const later = Date.now() + 1000;
  await until(() => Date.now() > later);
  await setSwitch(behind, true);
  await redis.start();
  await until(() => isOn(ahead), 10_000);
  t.ok(await isOn(behind));
});

t.test("what a gateway wrote before it first reached Redis is moved to Redis's clock", async (t) => {
  const redis = await startRedis(t);
  await redis.kill();
  const behind = await startSkewed(t, redis, -2 * MINUTE);
  t.match((await write(behind, 'early', 1, MINUTE)).json, { reach: 'local' });
  await redis.start();
  const other = await startSkewed(t, redis, 0);
  const { at } = await until(() => entry(other, 'early'), 10_000);
  t.ok(Math.abs(at - Date.now()) < MINUTE / 2);
});

t.test('a board is shared with a gateway of the last release, and opening it writes nothing', async (t) => {
  const redis = await startRedis(t);
  const gateway = await startSkewed(t, redis, 0);
  t.same(await redis.call('KEYS', '*{:board*'), []);
  const released = await spawnGateway(t, configWith(redis.url), { cli: await releasedCli() });
  await setSwitch(released, true);
  await until(() => isOn(gateway));
  await setSwitch(gateway, false);
  t.ok(await until(async () => !(await isOn(released))));
});

t.test('an entry that is cut short ends on a gateway that hears of it only afterwards', async (t) => {
  const redis = await startRedis(t);
  const [one, other] = [await startSkewed(t, redis, 0), await startSkewed(t, redis, 0)];
  await write(one, 'timed', 1, MINUTE);
  await write(one, 'lasting', 1);
  await until(() => entry(other, 'lasting'));
  for (const key of ['timed', 'lasting']) await write(one, key, 2, 1);
  await write(one, 'last', 1);
  await until(() => entry(other, 'last'));
  t.same([await entry(other, 'timed'), await entry(other, 'lasting')], [undefined, undefined]);
});

t.test('a value with half a surrogate pair does not block its board', async (t) => {
  const gateway = await startSkewed(t, await startRedis(t), 0);
  t.match((await write(gateway, 'odd', '\ud800')).json, { reach: 'shared' });
});

function withStateDir(t) {
  const file = writeConfig(t, { ...configWith(), state_dir: 'state' });
  const board = join(dirname(file), 'state/boards/switches.json');
  mkdirSync(dirname(board), { recursive: true });
  return { file, board };
}

t.test("a board's file that could not be written is written later, without another change", async (t) => {
  const { file, board } = withStateDir(t);
  const gateway = await startGateway(t, file);
  mkdirSync(`${board}.new`);
  await setSwitch(gateway, true);
  await until(() => gateway.logs.some(({ cause }) => /EISDIR/.test(cause)));
  rmSync(`${board}.new`, { recursive: true });
  await until(() => existsSync(board), 10_000);
  await gateway.stop();
  t.ok(await isOn(await startGateway(t, file)));
});

t.test("a board's file that is damaged is named", async (t) => {
  const { file, board } = withStateDir(t);
  writeFileSync(board, '{"format": 1, "no');
  await t.rejects(startGateway(t, file), /cannot read .*switches\.json.*remove it/);
});
