import t from 'tap';
import { CHALLENGE, solutionOf } from '../support/challenge.js';
import { startGateway } from '../support/gateway.js';
import { AS_BROWSER, ROOM, roomConfig } from '../support/room.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

const secret = 'a secret for tests only';
const shop = await startShop(t, (_seen, response) => response.writeHead(200, { 'Set-Cookie': 'sid=new' }).end());

const ownCookie = ({ headers }) => headers['set-cookie']?.find((line) => line.startsWith('sluice'));
/** The name and the attributes that `cookies` decides. */
const shapeOf = (answer) =>
  ownCookie(answer)
    ?.replace(/=[^;]*|$/, '')
    .replace(/; (?:Path|Max-Age)=[^;]*/g, '');

async function startWithVisitors(t, cookies) {
  const chain = [{ 'rate-limit': { limits: [{ by: 'visitor', rate: '100/s' }] } }];
  const gateway = await startGateway(t, { shop, secret, cookies, chain, trusted_proxies: ['127.0.0.1'] });
  return (headers) => gateway.send('/', { headers }).then(shapeOf);
}

t.test("all of the gateway's cookies have the attributes, and none of the shop's", async (t) => {
  const cookies = { domain: '.Shop.Example', same_site: 'none' };
  const config = roomConfig({ shop, cookies, room: { lanes: [{ name: 'vip', invitation: true }] } });
  config.routes.splice(1, 0, {
    name: 'checked',
    match: { path: '/checked' },
    chain: [{ challenge: { work: { min: 1000, max: 1000 } } }],
  });
  const gateway = await startGateway(t, config);
  const send = (path, { headers, ...options } = {}) =>
    gateway.send(path, { user: 'ann', ...options, headers: { host: 'api.shop.example', ...headers } });
  const attributes = '; Domain=shop.example; HttpOnly; SameSite=None; Secure';

  t.equal(shapeOf(await send(ROOM, { method: 'POST' })), `sluice_room_phone${attributes}`);
  t.equal(
    shapeOf(await send(`${ROOM}?invite=abc`, { user: undefined, headers: AS_BROWSER })),
    `sluice_invite_phone${attributes}`,
  );
  const challenge = (await send(CHALLENGE, { method: 'POST' })).json;
  t.equal(shapeOf(await send(CHALLENGE, solutionOf(challenge))), `sluice_clearance_default${attributes}`);
  t.same((await send('/')).headers['set-cookie'], ['sid=new']);

  const gate = { sku: 'body.sku', on_success: 'sell', queue: { rate: '100/s' } };
  const queue = await startGateway(t, {
    shop,
    secret,
    cookies,
    sales: config.sales,
    chain: [{ 'stock-gate': gate }],
  });
  const { location } = (await queue.send('/', { user: 'ann', json: { sku: '42' } })).headers;
  const poll = () => queue.send(location, { user: 'ann', headers: { host: 'shop.example', ...AS_BROWSER } });
  t.equal(await until(() => poll().then(shapeOf)), `sluice-order${attributes}`);
});

t.test('a host outside the domain gets a cookie of its own, and secure follows the scheme', async (t) => {
  const visit = await startWithVisitors(t, { domain: 'shop.example' });
  t.equal(await visit({ host: 'othershop.example' }), 'sluice_visitor; HttpOnly; SameSite=Lax');
  t.equal(
    await visit({ 'x-forwarded-host': 'www.shop.example:8443', 'x-forwarded-proto': 'https' }),
    'sluice_visitor; Domain=shop.example; HttpOnly; SameSite=Lax; Secure',
  );
});

t.test("a visitor's cookie is not replaced where the browser may have kept it back", async (t) => {
  const byLink = { 'sec-fetch-site': 'cross-site', 'sec-fetch-mode': 'navigate' };
  const byScript = { 'sec-fetch-site': 'cross-site', 'sec-fetch-mode': 'cors' };
  const byPlainLink = { referer: 'http://other.example/' };
  const expected = { strict: [false, false, false], lax: [true, true, false], none: [true, true, true] };
  for (const [same_site, isSet] of Object.entries(expected)) {
    const visit = await startWithVisitors(t, { same_site, secure: 'on' });
    t.same((await Promise.all([byLink, byPlainLink, byScript].map(visit))).map(Boolean), isSet, same_site);
    t.match(await visit({}), new RegExp(`SameSite=${same_site}; Secure$`, 'i'));
  }
});

t.test('settings under which browsers would drop the cookies are refused', async (t) => {
  await t.rejects(startGateway(t, { cookies: { same_site: 'none', secure: 'off' } }), /browsers drop a cookie/);
  await t.rejects(startGateway(t, { cookies: { partitioned: 'on' } }), /expected "same_site: none" too/);
  for (const domain of ['https://shop.example', 'shop.example; Secure', '127.0.0.1', 'com', '*.shop.example'])
    await t.rejects(startGateway(t, { cookies: { domain } }), /expected a domain/, domain);
});
