import t from 'tap';
import { ME, startAccountShop } from '../support/accounts.js';
import { startGateway } from '../support/gateway.js';
import { writePlugin } from '../support/plugin.js';
import { startShop } from '../support/shop.js';
import { manualClock, until } from '../support/wait.js';

const shop = await startShop(t);

/** Like a waiting room, it is set up on one route, and also reached on others and at an address of its own. */
const lobby = writePlugin(t, 'lobby', (_options, host, sdk) => {
  const own = host.gateway.screen();
  const screen = host.state.perConfig('screen', () => own);
  const { bans } = host.gateway;
  const heard = host.state.perConfig('heard', () => []);
  if (screen !== own) return { chain: { screens: false }, onRequest: screen };
  const { buyers } = host;
  host.gateway.endpoint('lobby', async (request) => {
    const facts = { isNew: buyers.isNewVisitor(request), heard };
    if (request.path.endsWith('/poll')) return sdk.reply({ json: { ...facts, banned: bans.has(request) } });
    const refused = (await screen(request)) ?? (await screen(request));
    return refused ?? sdk.reply({ json: { ...facts, ids: bans.idsOf(request) } });
  });
  return { chain: { screens: false }, activate: () => void bans.watch((id) => heard.push(id)), onRequest: screen };
});

/** A user's plugin that does as the header X-Do says. */
const custom = writePlugin(t, 'custom', (options, host, sdk) => {
  const ends = host.metrics.counter('custom_ends_total', 'Watchers that have ended.', {});
  const watcher = { onEnd: () => ends.add(1) };
  const field = options?.reads && host.field(options.reads);
  if (options?.collects) host.fields.collectBody();
  return {
    chain: options?.chain,
    onRequest(request) {
      const action = options?.does ?? request.headers.get('x-do');
      if (action === 'redirect') return sdk.reply({ status: 302, headers: { Location: '/login' } });
      if (action === 'throw') throw new Error('broken');
      if (action === 'late') return new Promise((resolve) => setTimeout(resolve, 300, watcher));
      if (action === 'require') return field?.read(request) ? undefined : sdk.refusal('bad_request');
      request.target = '/rewritten';
      request.outgoing.set('X-Edited', 'yes');
      return watcher;
    },
  };
});

function start(t, before, { other = [], replies, ...config } = {}) {
  const routes = [
    { name: 'setup', match: { path: '/setup/:id' }, chain: [...before, 'lobby'], replies },
    { name: 'other', match: { path: '/other' }, chain: [...other, 'lobby'] },
  ];
  return startGateway(t, { shop, plugins: [lobby, custom], routes, ...config }, { clock: manualClock() });
}

const join = (gateway, user = 'ann', options = {}) => gateway.send('/.sluice/lobby', { user, ...options });
const doing = (action) => ({ headers: { 'x-do': action } });
const limits = (...limits) => ({ 'rate-limit': { limits } });

async function results(times, send) {
  const all = [];
  while (all.length < times) all.push((await send()).result);
  return all;
}

t.test("an earlier step's refusal is that step's, wherever the request came in", async (t) => {
  const gateway = await start(t, [{ block: { deny: { user: 'bot' } } }], { replies: { blocked: { status: 418 } } });
  t.equal((await join(gateway)).status, 200);
  t.match(await join(gateway, 'bot'), { reason: 'blocked', status: 418 });
  t.match(await gateway.send('/other', { user: 'bot' }), { reason: 'blocked', status: 403 }, "by its route's replies");
  t.equal(await gateway.metric('sluice_requests_total', { route: 'setup', plugin: 'block', outcome: 'blocked' }), 2);
  t.equal(await gateway.metric('sluice_requests_total'), 3);
});

t.test('a dry run counts and passes', async (t) => {
  const gateway = await start(t, [{ block: { deny: 'all', enforce: false } }]);
  t.equal((await join(gateway)).status, 200);
  t.equal(await gateway.metric('sluice_would_refuse_total', { route: 'setup', plugin: 'block' }), 1);
});

t.test('a limit counts each request once, whichever way it came', async (t) => {
  const limit = { name: 'each', by: 'user', rate: '2/m' };
  const gateway = await start(t, [limits(limit, { by: 'ip', rate: '6/m' })], { other: [limits({ name: 'each' })] });
  for (const path of ['/.sluice/lobby', '/setup/1', '/other'])
    t.same(await results(3, () => gateway.send(path, { user: path })), [200, 200, 'rate_limited'], path);
  t.equal((await gateway.send('/other', { user: 'fourth' })).result, 'rate_limited', 'all three counted by address');
});

t.test("a limit on what only the route's own requests have is left out", async (t) => {
  const gateway = await start(t, [limits({ by: 'param.id', rate: '1/m' }, { by: 'body.email', rate: '1/m' })]);
  t.same(await results(3, () => join(gateway)), [200, 200, 200]);
});

t.test('a permit is given back, and a request does not wait for one that it has', async (t) => {
  const limit = { name: 'one', by: 'user', max: 1 };
  const other = [{ 'concurrency-limit': { ...limit, max_wait: '1s' } }];
  const gateway = await start(t, [{ 'concurrency-limit': limit }], { other });
  t.same(await results(2, () => join(gateway)), [200, 200]);
  t.equal((await gateway.send('/other', { user: 'ann' })).result, 200);
  const hanging = gateway.send('/setup/1', { user: 'ann', headers: { 'x-hang': 1 } });
  await until(() => shop.hanging.length > 0);
  t.equal((await join(gateway)).result, 'rate_limited');
  shop.hanging.pop().end();
  await hanging;
});

t.test("a user's plugin gives its own reply, and its watcher ends once", async (t) => {
  const gateway = await start(t, [{ custom: { does: 'watch' } }, 'custom'], { limits: { step_time: '100ms' } });
  const ends = () => gateway.metric('custom_ends_total');
  t.equal((await gateway.send('/other', { user: 'ann' })).result, 200);
  t.match(shop.seen.at(-1), { url: '/other', headers: { 'x-edited': undefined } }, 'its edits stay in the screen');
  t.equal(await ends(), 2);
  t.match(await join(gateway, 'ann', doing('redirect')), { status: 302, headers: { location: '/login' } });
  t.equal((await join(gateway, 'ann', doing('throw'))).result, 'internal_error');
  t.equal(await ends(), 4);
  t.match(gateway.logged(/plugin failed/), [{ route: 'setup', plugin: 'custom' }]);
  t.equal((await join(gateway, 'ann', doing('late'))).result, 'internal_error');
  await until(async () => (await ends()) >= 6);
  t.equal(await ends(), 6);
});

t.test('a step that the request has passed with the same options does not run again', async (t) => {
  const gateway = await start(t, ['custom'], { other: ['custom'] });
  await gateway.send('/other', { user: 'ann' });
  t.equal(await gateway.metric('custom_ends_total'), 1);
});

t.test("steps that serve, choose a server or need the route's own fields do not run", async (t) => {
  const gateway = await start(t, [
    { static: { root: '.' } },
    { cache: { ttl: '1m', force: true } },
    { custom: { does: 'redirect', chain: { choosesServer: true } } },
    { custom: { does: 'redirect', chain: { screens: false } } },
    { custom: { does: 'require', reads: 'body.sku' } },
    { custom: { does: 'require', collects: true } },
  ]);
  t.match(await join(gateway), { status: 200, json: { ids: [] } });
  t.match(await join(gateway, 'ann', { method: 'POST' }), { status: 200, json: { ids: [] } });
});

t.test('a step that asks to run gets the body', async (t) => {
  const gateway = await start(t, [{ custom: { does: 'require', reads: 'body.code', chain: { screens: true } } }]);
  const headers = { 'transfer-encoding': 'chunked' };
  t.equal((await join(gateway, 'ann', { json: { code: 7 }, headers })).result, 200);
  t.equal((await join(gateway)).result, 'bad_request');
});

t.test('a visitor is new until they return their cookie', async (t) => {
  const gateway = await start(t, [limits({ by: 'visitor', rate: '9/s' })], { user: ['cookie.sid', 'visitor'] });
  const first = await gateway.send('/.sluice/lobby');
  t.equal(first.json.isNew, true);
  const cookie = first.headers['set-cookie'][0].split(';')[0];
  t.equal((await gateway.send('/.sluice/lobby', { headers: { cookie } })).json.isNew, false);
  t.match(await join(gateway), { json: { isNew: false }, headers: { 'set-cookie': [/^sluice_visitor=/] } });
});

t.test('a plugin hears of bans, and can tell whom they mean', async (t) => {
  const strict = limits({ by: 'user', rate: '1/m', ban: { after: '1/m', for: '1h' } }, { by: 'query.q', rate: '9/s' });
  const other = [limits({ by: 'ip', rate: '9/s' }), limits({ by: 'account', rate: '9/s' })];
  const gateway = await start(t, [strict], { other, shop: await startAccountShop(t), account: ME });
  const poll = async (user) => (await gateway.send('/.sluice/lobby/poll', { user })).json;
  const ban = async (by, value) => (await gateway.admin('/v1/bans', { json: { by, value, for: '1h' } })).json.id;

  const { ids } = (await join(gateway, 'bot')).json;
  t.equal((await join(gateway, 'bot')).result, 'rate_limited');
  await until(async () => (await poll('bot')).banned);
  t.same(await poll('ann.1'), { isNew: false, banned: false, heard: [ids[0]] });

  await gateway.send('/other', { user: 'ann.1' });
  await ban('account', 'ann');
  t.same([(await poll('ann.1')).banned, (await poll('bob.1')).banned], [true, false]);
  const id = await ban('ip', '127.0.0.1');
  t.equal(id, ids[1]);
  t.equal((await poll('bob.1')).banned, true);
  await gateway.admin(`/v1/bans/${id}`, { method: 'DELETE' });
  t.match(await poll('bob.1'), { banned: false, heard: { length: 3 } });
});
