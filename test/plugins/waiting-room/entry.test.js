import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SignJWT } from 'jose';
import t from 'tap';
import { ME, startAccountShop } from '../../support/accounts.js';
import { runCommand } from '../../support/commands.js';
import { startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { AS_BROWSER, Buyer, figures, pollAll, ROOM, roomConfig } from '../../support/room.js';
import { scratchFolder } from '../../support/scratch.js';
import { startShop } from '../../support/shop.js';
import { tally, until } from '../../support/wait.js';

const [redis, shop] = [await startRedis(t), await startShop(t)];
const JWT_SECRET = 'a secret of 32 characters for JWT';

/** Two gateways that share an empty Redis. `before` are the steps before the room, on the route `buy`. */
async function startPair(t, { before = [], ...options }) {
  await redis.call('FLUSHALL');
  const config = roomConfig({ shop, redis: redis.url, trusted_proxies: ['127.0.0.1'], ...options });
  config.routes[0].chain.unshift(...before);
  return [await startGateway(t, config), await startGateway(t, config)];
}

function fileWith(t, text) {
  const file = join(scratchFolder(t), 'buyers.csv');
  writeFileSync(file, text);
  return file;
}

const from = (address) => ({ 'x-forwarded-for': address });
const buyersNamed = (name, length, headers) => Array.from({ length }, (_, at) => new Buyer(`${name}-${at}`, headers));
const reaches = (buyer, gateway, state) => until(async () => (await buyer.poll(gateway)).state === state);

t.test("blocked bots get no place, at the room's address or on any route", async (t) => {
  const [a, b] = await startPair(t, { before: [{ block: { deny: { ip: '203.0.113.0/24' } } }], sale: { stock: 5 } });
  const bots = buyersNamed('bot', 200, from('203.0.113.7'));
  t.same(tally((await pollAll(a, bots)).map(({ state }) => state)), { blocked: 200 });
  t.equal((await bots[0].send(b, '/products/42')).result, 'blocked');
  t.equal((await bots[0].send(b, ROOM, { headers: AS_BROWSER })).result, 'blocked');
  t.equal(await a.metric('sluice_requests_total', { route: 'buy', plugin: 'block', outcome: 'blocked' }), 200);

  const people = buyersNamed('person', 5);
  await Promise.all(people.map((person) => reaches(person, b, 'admitted')));
  t.match(await figures(a), { joined: 5, admitted: 5 });
});

t.test('joins count towards a limit, and polls with a ticket do not', async (t) => {
  const [a] = await startPair(t, { before: [{ 'rate-limit': { limits: { by: 'ip', rate: '2/h' } } }] });
  const [ann, bob, cy] = buyersNamed('buyer', 3);
  for (let poll = 0; poll < 4; poll++) t.ok((await ann.poll(a)).ticket);
  t.ok((await bob.poll(a)).ticket);
  t.equal((await cy.poll(a)).state, 'rate_limited');
});

t.test('a ban takes away places and passes on every gateway, also from those who stay silent', async (t) => {
  const limits = [
    { by: 'ip', rate: '100/s' },
    { by: 'user', rate: '2/h', ban: { after: '1/h', for: '1h' } },
  ];
  const [a, b] = await startPair(t, { before: [{ 'rate-limit': { limits } }], sale: { stock: 1 } });
  const [holder, waiter] = buyersNamed('bot', 2, from('203.0.113.7'));
  const [greedy, person] = [new Buyer('greedy'), new Buyer('person')];
  await reaches(holder, a, 'admitted');
  for (const buyer of [waiter, greedy, person]) t.equal((await buyer.poll(a)).state, 'waiting');

  const ban = await b.admin('/v1/bans', { json: { by: 'ip', value: '203.0.113.7', for: '1h' } });
  await reaches(greedy, a, 'admitted');
  holder.headers = from('198.51.100.1');
  await until(async () => (await figures(b)).evicted === 2);
  t.match(await holder.buy(b), /^(?:blocked|waiting)$/, 'its pass is no good from another address');

  await until(async () => (await greedy.send(a, '/orders', { json: { sku: 'other' } })).result === 'blocked');
  await reaches(person, b, 'admitted');
  t.equal(await person.buy(b), 200, "a limit's own ban has passed the pass on");

  await b.admin(`/v1/bans/${ban.json.id}`, { method: 'DELETE' });
  await until(async () => (await waiter.poll(a)).place);
  t.ok(waiter.status.place > 4, 'the place does not come back with the end of the ban');
});

t.test('a lane and a ban can go by the account', async (t) => {
  const lanes = [{ name: 'staff', where: { account: 'ann' } }];
  const config = roomConfig({ shop: await startAccountShop(t), account: ME, room: { lanes } });
  config.routes.at(-1).chain = [{ 'rate-limit': { limits: { by: 'account', rate: '9/s' } } }];
  const gateway = await startGateway(t, config);
  t.equal((await new Buyer('ann.1').poll(gateway)).lane, 'staff');
  await gateway.admin('/v1/bans', { json: { by: 'account', value: 'ann', for: '1h' } });
  await until(async () => (await figures(gateway)).evicted === 1);
  await gateway.admin('/v1/bans', { json: { by: 'account', value: 'bob', for: '1h' } });
  t.equal((await new Buyer('bob.1').poll(gateway)).state, 'blocked', 'also for a session that is not yet known');
});

t.test("a preset's before_adding runs for a join", async (t) => {
  const preset = { name: 'opencart', waiting_room: 'on', before_adding: [{ block: { deny: 'all' } }] };
  const sales = { phone: { sku: '42', stock: 2 } };
  const gateway = await startGateway(t, { shop, preset, sales, user: undefined, routes: undefined });
  t.equal((await gateway.send(ROOM, { headers: { cookie: `OCSESSID=${'a'.repeat(26)}` } })).result, 'blocked');
});

t.test('sluice room evict takes away a pass', async (t) => {
  const [a, b] = await startPair(t, { sale: { stock: 1 } });
  const [odd, next] = [new Buyer('a/b%c'), new Buyer('next')];
  await reaches(odd, a, 'admitted');
  const run = (...args) => runCommand(['room', ...args, '--admin', b.adminUrl, '-c', b.file]);
  t.match(await run('evict', 'phone', odd.user), { code: 0, stdout: /^state: evicted$/m });
  await reaches(next, a, 'admitted');
  t.equal(await odd.buy(a), 'blocked');
  t.match(await run('buyer', 'phone', 'nobody'), { code: 1, stderr: /has no place/ });
});

t.test('lanes go by a claim or a list, and get passes by their priority and share', async (t) => {
  const loyal = buyersNamed('loyal', 10);
  const accounts = fileWith(t, `Name;Customer ID\r\n${loyal.map(({ user }) => `Someone;${user}\r\n`).join('')}`);
  const lanes = [
    { name: 'members', where: { 'jwt.tier': 'gold' }, priority: 1 },
    { name: 'loyal', accounts, share: '75%' },
  ];
  const [a, b] = await startPair(t, { room: { lanes }, sale: { stock: 10 }, jwt: { secret: JWT_SECRET } });
  const bearer = async (key) => ({
    authorization: `Bearer ${await new SignJWT({ tier: 'gold' }).setProtectedHeader({ alg: 'HS256' }).sign(Buffer.from(key))}`,
  });
  const members = buyersNamed('member', 2, await bearer(JWT_SECRET));
  const general = [...buyersNamed('other', 9), new Buyer('forger', await bearer(JWT_SECRET.toUpperCase()))];
  await a.admin('/v1/sales/phone/pause', { method: 'POST' });
  await until(async () => (await figures(b)).sale_state === 'paused');

  await members[0].send(b, '/products/42');
  const everyone = [...general, ...loyal, ...members];
  const lanesOf = (statuses) => tally(statuses.map(({ lane }) => lane));
  t.same(lanesOf(await pollAll(a, everyone)), { general: 10, loyal: 10, members: 2 });
  await figures(a);
  await a.admin('/v1/sales/phone/resume', { method: 'POST' });
  const admitted = await until(async () => {
    const statuses = (await pollAll(b, everyone)).filter(({ state }) => state === 'admitted');
    return statuses.length >= 10 && statuses;
  });
  t.same(lanesOf(admitted), { members: 2, loyal: 6, general: 2 });
});

t.test('an invitation lets as many buyers in as it says, over all gateways', async (t) => {
  const lanes = ['press', 'friends'].map((name) => ({ name, invitation: true }));
  const [a, b] = await startPair(t, { room: { lanes, invitation_only: true }, sale: { stock: 9 } });
  const invite = (...args) => runCommand(['room', 'invite', 'phone', ...args, '-c', a.file]);
  const follow = async (gateway, user, link) => {
    const { json } = await gateway.send(link.replace('https://shop.example', ''), { user });
    return json.lane ?? json.invitation;
  };
  t.equal(await follow(a, 'stranger', ROOM), 'needed');

  const list = fileWith(t, 'Press list\n\nName,E-Mail\nAnn,Ann@example.com\nEve,=1+1\nAnn,ann@example.com\n');
  const { stdout } = await invite(
    '--lane',
    'press',
    '--buyers',
    list,
    '--url',
    'shop.example',
    '--next',
    '/products/42',
  );
  const [header, [annsName, ann], [evesName, eve], ...rest] = stdout.split('\n').map((line) => line.split(','));
  t.same([header, annsName, evesName, rest], [['buyer', 'link'], 'ann@example.com', "'=1+1", [['']]]);
  t.equal(await follow(a, 'ann', ann), 'press');
  t.equal(await follow(b, 'ann', ann), 'press');
  t.equal(await follow(b, 'copier', ann), 'used');
  t.equal(await follow(b, 'forger', eve.replace(/\.1\.0$/, '.9.0')), 'invalid');
  t.equal(await follow(b, 'forger', eve.replace('=press.', '=friends.')), 'invalid');
  const path = ann.replace('https://shop.example', '');
  const entered = await until(async () => (await b.send(path, { user: 'ann', headers: AS_BROWSER })).headers.location);
  t.equal(entered, '/products/42');

  const shared = JSON.parse(
    (await invite('--lane', 'friends', '--count', '2', '--uses', '3', '--expires', '1h', '--json')).stdout,
  );
  const results = await Promise.all(
    [a, b, a, b, a, b].map((gateway, at) => follow(gateway, `friend-${at}`, shared[0].link)),
  );
  t.same(tally(results), { friends: 3, used: 3 });
  t.equal(await follow(a, 'seventh', shared[1].link), 'friends');

  const later = { now: () => Date.now() + 2 * 3_600_000 };
  const tomorrow = await startGateway(t, roomConfig({ shop, room: { lanes } }), { clock: later });
  t.match((await tomorrow.send(shared[1].link, { user: 'late' })).json, { lane: 'general', invitation: 'expired' });
  t.match(await invite(), { code: 1, stdout: '', stderr: /expected --lane .*: press, friends/ });
});
