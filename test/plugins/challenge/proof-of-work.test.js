import { hash } from 'node:crypto';
import { solveChallenge } from 'altcha-lib';
import fc from 'fast-check';
import t from 'tap';
import { deriveKey } from '../../../dist/plugins/challenge/browser/sha256.js';
import { startTestGateway } from '../../../dist/src/testing/index.js';
import { ME, startAccountShop } from '../../support/accounts.js';
import { CHALLENGE, clear, solutionOf, solve } from '../../support/challenge.js';
import { sluice, startGateway } from '../../support/gateway.js';
import { send } from '../../support/http.js';
import { startRedis } from '../../support/redis.js';
import { Buyer, figures, ROOM, roomConfig, START } from '../../support/room.js';
import { startShop } from '../../support/shop.js';
import { manualClock, tally } from '../../support/wait.js';

const shop = await startShop(t);
const EASY = { work: { max: 1000 } };
const MINUTE = 60_000;

async function start(t, challenge = EASY, config = {}) {
  const clock = manualClock();
  const all = { shop, chain: [{ challenge }], secret: 'a secret that gateways share', trusted_proxies: ['127.0.0.1'] };
  return { clock, gateway: await startGateway(t, { ...all, ...config }, { clock }) };
}

/** Sends as one buyer. */
const as =
  (gateway, user, own = {}) =>
  (path, { headers, ...rest } = {}) =>
    gateway.send(path, { user, headers: { ...own, ...headers }, ...rest });
const showing = (clearance) => ({ headers: { 'challenge-clearance': clearance } });
const fetchChallenge = async (buyer) => (await buyer(CHALLENGE, { method: 'POST' })).json;
const cookieIn = ({ headers }) => headers['set-cookie'][0].split(';')[0];

t.test('a solved challenge clears one buyer, until its clearance runs out', async (t) => {
  const { gateway, clock } = await start(t);
  const ann = as(gateway, 'ann');
  const refused = await ann('/page');
  t.has(refused.json, { status: 403, reason: 'challenge_required', challenge: CHALLENGE });
  t.has(refused.headers, { 'challenge-path': CHALLENGE, 'cache-control': 'no-store' });

  const challenge = await fetchChallenge(ann);
  const { counter } = await solveChallenge({ challenge, deriveKey });
  const solved = await ann(CHALLENGE, solutionOf(challenge, counter));
  const { clearance } = solved.json;
  t.has(solved.json, { state: 'cleared', until: '2027-01-01T01:00:00.000Z' });
  t.same(solved.headers['set-cookie'], [
    `sluice_clearance_default=${clearance}; Path=/; Max-Age=3600; HttpOnly; SameSite=Lax`,
  ]);
  t.equal((await ann('/page', showing(clearance))).result, 200);
  t.equal((await ann('/page', { headers: { cookie: `sid=ann; ${cookieIn(solved)}` } })).result, 200);
  t.same((await ann(CHALLENGE, showing(clearance))).json, { state: 'cleared' });

  t.equal((await as(gateway, 'bob')('/page', showing(clearance))).result, 'challenge_required');
  t.equal((await ann('/page', showing(`9${clearance}`))).result, 'challenge_required', 'a later end');
  clock.advance(60 * MINUTE - 1);
  t.equal((await ann('/page', showing(clearance))).result, 200);
  clock.advance(1);
  t.equal((await ann('/page', showing(clearance))).result, 'challenge_required');
});

t.test('a solution is good once, for its buyer, and for two minutes', async (t) => {
  const { gateway, clock } = await start(t);
  const ann = as(gateway, 'ann');
  const [challenge, hoarded] = [await fetchChallenge(ann), await fetchChallenge(ann)];
  const counter = solve(challenge);
  const wrong = [counter + 1, `0${counter}`, `${counter}.0`, -1, '', 'x'.repeat(9000)].map((one) => [challenge, one]);
  const ids = ['', 'work', challenge.id.replace('work', 'token'), challenge.id.replace('.1', '.2'), `${challenge.id}x`];
  for (const [given, solution] of [...wrong, ...ids.map((id) => [{ id }, counter])])
    t.match((await ann(CHALLENGE, solutionOf(given, solution))).json.detail, /is wrong/);
  t.match((await as(gateway, 'bob')(CHALLENGE, solutionOf(challenge))).json.detail, /another buyer/);

  clock.advance(2 * MINUTE - 1);
  const answers = await Promise.all(Array.from({ length: 5 }, () => ann(CHALLENGE, solutionOf(challenge))));
  t.same(tally(answers.map(({ json }) => json.state ?? json.detail)), { cleared: 1, 'The solution has been used.': 4 });
  clock.advance(1);
  t.match((await ann(CHALLENGE, solutionOf(hoarded))).json.detail, /run out/);
  for (const [result, count] of Object.entries({ issued: 2, wrong: 12, solved: 1, used: 4, expired: 1 }))
    t.equal(await gateway.metric('sluice_challenges_total', { result }), count, result);
});

t.test('all workers know a used solution', async (t) => {
  const gateway = await startGateway(t, { shop, chain: [{ challenge: EASY }], workers: 2 });
  const fresh = (options) => gateway.send(CHALLENGE, { user: 'ann', agent: false, ...options });
  const request = solutionOf((await fresh({ method: 'POST' })).json);
  const answers = await Promise.all(Array.from({ length: 40 }, () => fresh(request)));
  t.same(tally(answers.map(({ json }) => json.state ?? json.detail)), {
    cleared: 1,
    'The solution has been used.': 39,
  });
});

t.test('gateways share used solutions through Redis, which only a right solution calls', async (t) => {
  const redis = await startRedis(t, { config: ['slowlog-log-slower-than 0', 'slowlog-max-len 10000'] });
  const options = { work: { min: 1000 }, per_address: 1 };
  const [one, other] = [await start(t, options, { redis: redis.url }), await start(t, options, { redis: redis.url })];
  const [here, there] = [as(one.gateway, 'ann'), as(other.gateway, 'ann')];
  const calls = async () =>
    (await redis.call('SLOWLOG', 'GET', -1)).filter(([, , , command]) =>
      /^eval.*\{:challenge\}/is.test(command.join()),
    );

  const challenge = await fetchChallenge(here);
  await there(CHALLENGE, solutionOf(challenge, solve(challenge) + 1));
  const { clearance } = (await there(CHALLENGE, solutionOf(challenge))).json;
  t.equal((await here('/page', showing(clearance))).result, 200);
  for (const buyer of [here, here, here, there])
    t.match((await buyer(CHALLENGE, solutionOf(challenge))).json.detail, /has been used/);
  t.equal((await calls()).length, 2, 'once from each gateway');
  t.notMatch((await redis.call('KEYS', '*')).join(), /ann|127\.0/);

  for (const user of ['bob', 'cat', 'dan']) await clear(as(one.gateway, user));
  await clear(there);
  t.equal((await fetchChallenge(there)).work, 6000, "an address's solutions on one gateway count on the other");

  await redis.kill();
  const request = solutionOf(await fetchChallenge(here));
  const first = await here(CHALLENGE, request);
  t.equal(first.json.state, 'cleared', 'while Redis is down, buyers still get in');
  t.match((await here(CHALLENGE, request)).json.detail, /has been used/);
  other.clock.advance(MINUTE);
  t.same((await there(CHALLENGE, request)).json, first.json, 'and a repeat elsewhere gains nothing');
  t.equal(one.gateway.logged(/not shared/).length, 1);
});

t.test("the work rises with an address's use and with the load, up to max, and falls again", async (t) => {
  const { gateway, clock } = await start(t, { work: { min: 1000, max: 4000 }, per_address: 2, busy: '2/s' });
  const work = async (...addresses) => {
    const all = [];
    for (const address of addresses)
      all.push((await fetchChallenge(as(gateway, 'ann', { 'x-forwarded-for': address }))).work);
    return all;
  };
  const many = (length, address) => Array.from({ length }, (_, index) => address(index + 1));

  const greedy = await work(...many(50, () => '198.51.100.1'));
  t.same([...greedy.slice(0, 5), greedy.at(-1)], [1000, 1000, 1500, 2000, 2500, 4000]);
  t.same(await work('198.51.100.2'), [1000], 'one address makes no work for others');
  t.same(await work(...many(4, (host) => `2001:db8:1:1::${host}`)), [1000, 1000, 1500, 2000], 'a /64 is one address');

  const site = [];
  for (const address of many(48, (network) => `2001:db8:0:${network - 1}::1`)) {
    site.push(...(await work(address)));
    clock.advance(1000);
  }
  t.equal(site[30], 1000);
  t.ok(site.at(-1) > 1450, 'a /48 is sixteen');

  clock.advance(10 * 60 * MINUTE);
  const crowd = await work(...many(40, (host) => `203.0.113.${host}`));
  t.same([crowd[0], crowd[19], crowd[29], crowd[39]], [1000, 1000, 1500, 2000]);
  clock.advance(MINUTE);
  t.same(await work('198.51.100.1'), [1000]);
  t.equal(await gateway.metric('sluice_challenge_work_count'), 144);
});

t.test('a clearance from before the shop gave out an id serves no buyer', async (t) => {
  const { gateway } = await start(t);
  const clearance = await clear(as(gateway, undefined));
  const results = [undefined, 'ann'].map(async (user) => (await as(gateway, user)('/', showing(clearance))).result);
  t.same(await Promise.all(results), [200, 'challenge_required']);

  const twoSessions = as(gateway, 'ann; sid=bob');
  t.equal((await twoSessions('/', showing(await clear(twoSessions)))).result, 200, 'two cookies of one name can pass');
});

t.test('a new visitor solves under the cookie that the challenge set, and clears one account', async (t) => {
  const accounts = await startAccountShop(t);
  const { gateway } = await start(t, EASY, { shop: accounts, user: 'visitor', account: ME });
  const issued = await gateway.send(CHALLENGE, { method: 'POST' });
  t.equal(issued.json.cookies, false);
  t.equal((await gateway.send(CHALLENGE, solutionOf(issued.json))).result, 'challenge_required');

  const signedIn = (sid) => as(gateway, `${sid}; ${cookieIn(issued)}`);
  await signedIn('eve.1')(CHALLENGE, solutionOf(issued.json, 1000));
  await signedIn('eve.1')('/page');
  t.same(accounts.lookups, [], 'only a right solution causes a look-up');
  const { clearance } = (await signedIn('ann.1')(CHALLENGE, solutionOf(issued.json))).json;
  const results = ['ann.1', 'ann.2', 'bob.1'].map(async (sid) => (await signedIn(sid)('/', showing(clearance))).result);
  t.same(await Promise.all(results), [200, 200, 'challenge_required']);
});

t.test('before a waiting room, it guards every way of joining, and asks nobody twice', async (t) => {
  const config = roomConfig({ shop, sale: { starts_at: START.replace('T00', 'T02') } });
  config.routes[0].chain.unshift({ challenge: EASY });
  config.routes[1].chain.unshift('challenge');
  const clock = manualClock();
  const gateway = await startGateway(t, config, { clock });
  const ann = new Buyer('ann');
  t.has((await ann.send(gateway, ROOM, { method: 'POST' })).json, { challenge: CHALLENGE });
  t.equal((await ann.send(gateway, '/products/42')).result, 'challenge_required');
  t.equal(await ann.buy(gateway), 'challenge_required');
  t.equal((await figures(gateway)).joined, 0);

  ann.headers = showing(await clear(as(gateway, 'ann'))).headers;
  t.equal((await ann.poll(gateway)).state, 'not_started');
  clock.advance(121 * MINUTE - 1000);
  for (let second = 0; second < 10 && (await ann.poll(gateway)).state !== 'admitted'; second++) {
    clock.advance(1000);
    await figures(gateway);
  }
  t.equal((await ann.send(gateway, '/products/42')).result, 200, 'although the clearance has run out');
  t.equal(await ann.buy(gateway), 200);
  t.equal(await Object.assign(new Buyer('bob'), { ticket: ann.ticket }).buy(gateway), 'challenge_required');
});

t.test('a ticket keeps its place, and takes no other without a clearance', async (t) => {
  const config = roomConfig({ shop, room: { pass: '5s' } });
  config.sales.tablet = { sku: '43', stock: 1 };
  const chain = [{ 'waiting-room': { sale: 'tablet', rate: '100/s' } }];
  config.routes.unshift({ name: 'tablet', match: { path: '/tablet' }, chain });
  for (const route of config.routes.slice(0, 3)) route.chain.unshift({ challenge: EASY });
  const clock = manualClock();
  const gateway = await startGateway(t, config, { clock });
  const ann = new Buyer('ann', showing(await clear(as(gateway, 'ann'))).headers);
  t.equal((await ann.poll(gateway)).state, 'admitted');
  ann.headers = {};
  t.equal((await ann.send(gateway, '/products/42')).result, 200);
  t.equal((await ann.send(gateway, '/tablet')).result, 'challenge_required', 'in another room');

  clock.advance(6000);
  t.equal((await ann.poll(gateway)).state, 'challenge_required');
  t.equal((await ann.send(gateway, '/products/42')).result, 'challenge_required');
  t.equal(await ann.buy(gateway), 'challenge_required', 'on the route that sets the room up');
  t.same(
    (await gateway.admin('/v1/rooms')).json.map(({ joined }) => joined),
    [0, 1],
  );
});

t.test('a ticket from a room that anyone may join is no clearance', async (t) => {
  const config = roomConfig({ shop });
  config.routes.unshift(...config.routes.splice(1, 1));
  config.routes[0].chain = [config.routes[1].chain[0]];
  config.routes[1].chain.unshift({ challenge: EASY });
  const gateway = await startGateway(t, config);
  const ann = new Buyer('ann');
  t.ok((await ann.poll(gateway)).ticket);
  t.equal(await ann.buy(gateway), 'challenge_required');
});

t.test('a reload keeps clearances and used solutions; enforce: off only counts', async (t) => {
  const routes = (...chains) => ({
    routes: chains.map((challenge, index) => ({
      name: `r${index}`,
      match: { path: `/${index}` },
      chain: [{ challenge }],
    })),
  });
  const gateway = await startTestGateway({ config: routes(EASY) });
  t.teardown(gateway.stop);
  const ann = (path, options) => send(gateway.url, path, { user: 'ann', ...options });
  const request = solutionOf(await fetchChallenge(ann));
  const { clearance } = (await ann(CHALLENGE, request)).json;

  await gateway.reload({ config: routes({ work: { min: 2000 } }, { name: 'other' }, { enforce: false }) });
  t.equal((await ann('/0', showing(clearance))).result, 200);
  t.match((await ann(CHALLENGE, request)).json.detail, /has been used/);
  t.equal((await fetchChallenge(ann)).work, 2000);
  t.equal((await ann('/1', showing(clearance))).json.challenge, '/.sluice/challenge/other');
  t.equal((await ann('/2')).result, 200);
  t.equal(await gateway.metric('sluice_would_refuse_total', { reason: 'challenge_required' }), 1);

  const mistakes = [
    [[{ work: { min: 5000, max: 2000 } }], /at least "min"/],
    [[{ work: 5000 }], /a map with "min" and "max"/],
    [[{ work: { max: 1e9 } }], /from 1000 to 20000000/],
    [[{ lasts: '10s' }], /at least 5m/],
    [[{ site_key: 'key' }], /no "site_key" with proof-of-work/],
    [[{ provider: 'hcaptcha', action: 'buy' }], /needs the provider turnstile or recaptcha-v3/],
    [[{ provider: 'turnstile', site_key: 'key', secret_key: 'key' }], /expected "verify_url"/],
    [[{ provider: 'turnstile', hostnames: 'https://shop.example' }], /without a scheme/],
    [[EASY, { lasts: '2h' }], /the same "lasts" as on the route "r0"/],
  ];
  for (const [chains, message] of mistakes) await t.rejects(gateway.reload({ config: routes(...chains) }), message);
  await t.rejects(gateway.reload({ config: { user: 'body.uid' } }), /"user" that every request can carry/);
});

t.test('explain says whether a request has a clearance', async (t) => {
  const gateway = await startGateway(t, { shop, chain: [{ challenge: EASY }], secret: 'a secret that gateways share' });
  const header = `Challenge-Clearance: ${await clear(as(gateway, 'ann'))}`;
  const explain = async (user) => (await sluice(['explain', '-c', gateway.file, '/', '-b', user, '-H', header])).stdout;
  const [ann, bob] = await Promise.all([explain('sid=ann'), explain('sid=bob')]);
  t.match(ann, /1\. challenge +passes: it has a clearance/);
  t.match(bob, /1\. challenge +refused with 403 challenge_required/);
});

t.test("the page's SHA-256 agrees with Node's", async (t) => {
  const agrees = (salt, password) =>
    hash('sha256', Buffer.concat([salt, password]), 'buffer').equals(deriveKey({}, salt, password).derivedKey);
  const property = fc.property(
    fc.uint8Array({ maxLength: 25, size: 'max' }),
    fc.uint8Array({ maxLength: 30, size: 'max' }),
    agrees,
  );
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 500 }));
});
