import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import t from 'tap';
import { Agent, request } from 'undici';
import { WrongTokens } from '../../dist/src/admin/wrong-tokens.js';
import { applicable } from '../../dist/src/config/changes.js';
import { readConfig } from '../../dist/src/config/config.js';
import { readSource } from '../../dist/src/config/source.js';
import { adminWithRoles, callAs, callWith, tokenOf } from '../support/admin-access.js';
import { sluice, startGateway, writeConfig } from '../support/gateway.js';
import { rawConnection } from '../support/http.js';
import { writePlugin } from '../support/plugin.js';
import { freePort } from '../support/scratch.js';
import { makeCertificate } from '../support/tls.js';
import { manualClock, until } from '../support/wait.js';

const base = { watch: 'off', sales: { phone: { sku: '42', stock: 1 } } };

function reloadWith(gateway, admin) {
  writeConfig(undefined, { ...base, admin }, dirname(gateway.file));
  return callAs(gateway, 'admin', 'POST /v1/reload');
}

t.test('each token has its name and role, and admin.token is an admin', async (t) => {
  const gateway = await startGateway(t, { admin: adminWithRoles({ token: 'open sesame' }) });
  t.strictSame((await callAs(gateway, 'operate', 'GET /v1/whoami')).json, { name: 'otto', role: 'operate' });
  t.strictSame((await callWith(gateway, 'open sesame', 'GET /v1/whoami')).json, { name: 'admin', role: 'admin' });
  const open = await startGateway(t, {});
  t.strictSame((await open.admin('/v1/whoami')).json, { name: 'local', role: 'admin' });
});

t.test('a wrong list of tokens is refused, and no message shows a token', async (t) => {
  const entry = (name, token, role = 'read') => ({ name, token, role });
  for (const [admin, message] of [
    [{ tokens: [entry('a', 'hunter2', 'root')] }, /tokens\[0\].role: expected read or operate or admin/],
    [{ tokens: [{ name: 'a', token: 'hunter2' }] }, /tokens\[0\].role: expected/],
    [{ tokens: [entry('a', '')] }, /tokens\[0\].token: expected/],
    [{ tokens: [entry('a', 'hunter2é')] }, /tokens\[0\].token: expected a token of up to 1024 ASCII/],
    [{ tokens: [entry('a', 'hunter2'), entry('a', 'x')] }, /tokens\[1\].name: .* that of another entry/],
    [{ token: 'hunter2', tokens: [entry('a', 'hunter2')] }, /tokens\[0\].token: .* that of admin.token/],
    [{ tokens: ['hunter2'] }, /tokens\[0\]: expected a map/],
    [{ 'token:hunter2': null }, /:\d+:\d+ admin: unknown key "\.\.\."; expected one of listen/],
    [{ tokens: [{ name: 'a', hunter2: null, role: 'read' }] }, /tokens\[0\]: unknown key "\.\.\."/],
    [{ hunter2: '$'.concat('{NOT_SET}') }, /admin\.\.\.\.: .*NOT_SET/],
    [{ tokn: 'hunter2' }, /unknown key "tokn"; did you mean "token"/],
    [{ listen: '192.0.2.1:0', tokens: [] }, /expected a loopback address/],
  ]) {
    const error = await startGateway(t, { admin: { listen: '127.0.0.1:0', ...admin } }).catch((error) => error);
    t.match(error.message, message);
    t.notMatch(error.message, /hunter2/);
  }
  await t.rejects(startGateway(t, { admin: 'token hunter2' }), /admin: expected a map, got a value that is not shown/);
  const short = await startGateway(t, { admin: { listen: '127.0.0.1:0', tokens: [entry('a', 'hunter2')] } });
  t.equal(short.logged(/tokens\[0\].token: this token is short/).length, 1);
});

t.test("a plugin's route with an unknown role is refused, and not left open", async (t) => {
  const plugin = writePlugin(t, 'typo', (_options, host) => {
    host.gateway.admin({ method: 'POST', path: '/v1/typo', role: 'operator', handle() {} });
    return { onRequest() {} };
  });
  await t.rejects(
    startGateway(t, { plugins: [plugin], chain: ['typo'] }),
    /expected the role read or operate or admin/,
  );
});

t.test("a plugin's route is neither hidden by a look-up, nor reached through one by too low a role", async (t) => {
  const plugin = writePlugin(t, 'own', (_options, host) => {
    host.gateway.admin({ method: 'GET', path: '/v1/orders/count', handle: () => ({ count: 3 }) });
    for (const path of ['/v1/bans', '/v1/buyers/:id/bans'])
      host.gateway.admin({ method: 'GET', path, role: 'admin', handle: () => ({ bans: [{ id: 'private' }] }) });
    return { onRequest() {} };
  });
  const gateway = await startGateway(t, { admin: adminWithRoles(), plugins: [plugin], chain: ['own'] });
  t.strictSame((await callAs(gateway, 'read', 'GET /v1/orders/count')).json, { count: 3 });
  for (const request of ['GET /war-room/figures', 'GET /v1/buyers/ann']) {
    t.match((await callAs(gateway, 'admin', request)).text, /private/);
    t.notMatch((await callAs(gateway, 'read', request)).text, /private/);
  }
});

t.test("a plugin keeps a path that Sluice has since taken, and the page and commands get Sluice's", async (t) => {
  const plugin = writePlugin(t, 'own', (_options, host) => {
    for (const [method, path] of [
      ...['audit', 'gateways', 'whoami', 'buyers/:who/bans', 'sales'].map((path) => ['GET', `/v1/${path}`]),
      ...['sales/:sale/restock', 'orders/:id/cancel'].map((path) => ['POST', `/v1/${path}`]),
    ])
      host.gateway.admin({ method, path, handle: () => ({ own: true }) });
    return { onRequest() {} };
  });
  const chain = [{ 'rate-limit': { limits: { by: 'ip', rate: '5/s' } } }, 'own'];
  const gateway = await startGateway(t, { ...base, admin: adminWithRoles(), plugins: [plugin], chain });
  const isOwn = async (request, via = 'api') =>
    (await callAs(gateway, 'admin', request, { headers: { 'sluice-via': via } })).json.own === true;
  const taken = ['audit', 'gateways', 'whoami', 'buyers/ann/bans'].map((path) => `GET /v1/${path}`);
  for (const request of [...taken, 'POST /v1/sales/phone/restock', 'POST /v1/orders/7/cancel']) {
    const answers = [await isOwn(request), await isOwn(request, 'page'), await isOwn(request, 'command')];
    t.same(answers, [true, false, false], request);
  }
  t.notOk(await isOwn('GET /v1/sales'), "this one was always the gateway's");
});

t.test('a reload changes the tokens, and cuts off the upload of one that is revoked', async (t) => {
  const gateway = await startGateway(t, { ...base, admin: adminWithRoles() });
  async function beginRestock(role) {
    const connection = await rawConnection(t, gateway.adminUrl);
    const head = `Host: x\r\nAuthorization: Bearer ${tokenOf(role)}\r\nContent-Length: 12\r\nExpect: 100-continue`;
    connection.write(`POST /v1/sales/phone/restock HTTP/1.1\r\n${head}\r\n\r\n`);
    await connection.waitFor(/100 Continue/);
    return connection;
  }
  const [revoked, kept] = [await beginRestock('operate'), await beginRestock('admin')];

  const [rita, , ada] = adminWithRoles().tokens;
  const tokens = [{ ...rita, role: 'operate' }, ada, { name: 'new', token: 'a token that is new', role: 'read' }];
  const { json, text } = await reloadWith(gateway, adminWithRoles({ tokens }));
  t.has(json, { ok: true, needs_restart: [] });
  t.notMatch(text, /token-of-the-tests|is new/);
  await revoked.closed;
  t.strictSame(revoked.statuses, [100]);
  kept.write('{"stock": 5}');
  await kept.waitFor(/"stock":5/);

  t.equal((await callAs(gateway, 'operate', 'GET /v1/whoami')).status, 401);
  t.equal((await callAs(gateway, 'read', 'GET /v1/whoami')).json.role, 'operate');
  t.equal((await callWith(gateway, 'a token that is new', 'GET /v1/whoami')).json.name, 'new');

  t.strictSame((await reloadWith(gateway, undefined)).json.needs_restart, ['admin']);
  t.equal((await gateway.admin('/v1/whoami')).status, 401, 'a file without admin leaves the tokens');
  t.equal((await reloadWith(gateway, adminWithRoles({ tokens: [rita] }))).status, 200, 'one may revoke oneself');
  t.equal((await callAs(gateway, 'admin', 'GET /v1/whoami')).status, 401);
});

t.test('the audit log says whose token was replaced, and a wrong token asks for no restart', async (t) => {
  const gateway = await startGateway(t, { ...base, admin: adminWithRoles() });
  const [rita, ...others] = adminWithRoles().tokens;
  const replaceWith = (token) => reloadWith(gateway, adminWithRoles({ tokens: [{ ...rita, token }, ...others] }));
  await replaceWith('a token that is new');
  t.has((await callAs(gateway, 'admin', 'GET /v1/audit')).json.entries[0].after, { replaced_tokens: ['rita'] });
  t.match((await replaceWith('')).json.errors, { length: 1, 0: /expected a token/ });
});

t.test('a reload cannot take the last token from a port that others can reach', async (t) => {
  const problems = [];
  const read = (admin) => readConfig(readSource(writeConfig(t, { admin }), {}), problems);
  applicable(read({ listen: '127.0.0.1:9090' }), read(adminWithRoles({ listen: '0.0.0.0:9090' })));
  t.match(problems, [{ message: /expected a token, since the admin port listens on 0.0.0.0/ }]);
});

t.test('wrong tokens are limited, and a right one from the same address is still served', async (t) => {
  const gateway = await startGateway(t, { admin: adminWithRoles() });
  const statuses = [];
  for (let index = 0; index < 11; index++) statuses.push((await callWith(gateway, 'stale', 'GET /v1/sales')).status);
  t.strictSame(statuses, [...Array(10).fill(401), 429]);
  t.match((await callWith(gateway, 'stale', 'GET /v1/sales')).headers, { 'retry-after': /^\d+$/, connection: 'close' });
  t.equal((await callAs(gateway, 'read', 'GET /v1/sales')).status, 200);
  t.equal((await gateway.admin('/v1/sales')).status, 401, 'no token is not a wrong one');
  t.equal(await gateway.metric('sluice_admin_wrong_tokens_total'), 12);
  t.match(gateway.logged(/wrong token/), [{ address: '127.0.0.1' }]);
  t.notMatch(JSON.stringify(gateway.logs), /stale/);
});

t.test('an address that guesses cannot find a short token, and locks out nobody who is signed in', async (t) => {
  const [signedIn, short, long] = ['in use already', 'easily guessed', 'f'.repeat(32)];
  const tokens = [signedIn, short, long].map((token, index) => ({ name: `holder ${index}`, token, role: 'read' }));
  const gateway = await startGateway(t, { admin: adminWithRoles({ tokens }) });
  const ask = (token) => callWith(gateway, token, 'GET /v1/whoami');
  await ask(signedIn);
  for (let index = 0; index < 10; index++) await ask(`guess ${index}`);
  const [right, wrong] = [await ask(short), await ask('another guess')];
  t.strictSame([right.status, right.text], [429, wrong.text]);
  t.equal(await gateway.metric('sluice_admin_wrong_tokens_total'), 12, 'nor do the metrics tell the two apart');
  t.strictSame([(await ask(signedIn)).status, (await ask(long)).status], [200, 200]);
});

t.test("only an admin is shown the file's text in a reload's errors and changes", async (t) => {
  const limitBy = (by) => [{ 'rate-limit': { limits: { by, rate: '5/s' } } }];
  const gateway = await startGateway(t, { ...base, admin: adminWithRoles(), chain: limitBy('ip') });
  const shownTo = async (role) => {
    const [config, { json }] = await Promise.all(
      ['/v1/config', '/war-room/figures'].map((path) => callAs(gateway, role, `GET ${path}`)),
    );
    t.strictSame(json.config, config.json);
    return config.json.last_reload;
  };
  const [sales, chain] = [{ phone: { sku: '42', stock: 3 } }, limitBy('query.hunter2')];
  writeConfig(undefined, { ...base, admin: adminWithRoles(), sales, chain }, dirname(gateway.file));
  await callAs(gateway, 'admin', 'POST /v1/reload');
  t.match((await shownTo('admin')).changes.join(), /hunter2/);
  const { changes } = await shownTo('operate');
  t.notMatch(changes.join(), /hunter2/);
  t.ok(changes.includes('sales.phone.stock: 1 -> 3'));

  writeFileSync(gateway.file, 'admin:\n  tokens: [{ name: new, role: admin, hunter2 }]\n');
  await callAs(gateway, 'admin', 'POST /v1/reload');
  t.match((await shownTo('admin')).errors.join(), /expected/);
  const { errors } = await shownTo('read');
  t.notMatch(errors.join(), /hunter2/);
  t.match(errors.join(), /\bline 2\b/);
});

t.test('guesses hold up no other address, and their own for a minute', async (t) => {
  const clock = manualClock();
  const wrong = new WrongTokens(clock);
  for (let index = 0; index < 10; index++) wrong.count('a', `guess ${index}`);
  t.strictSame([wrong.admits('b', 'right', 8), wrong.admits('a', 'right', 8)], [true, false]);
  clock.advance(60_000);
  t.ok(wrong.admits('a', 'right', 8));
});

t.test('an address is forgiven after a minute, or when 10,000 others have come since', async (t) => {
  const clock = manualClock();
  const wrong = new WrongTokens(clock);
  const exhaust = () => Array.from({ length: 11 }, () => wrong.count('a', 'stale')).at(-1);
  t.equal(exhaust(), 60);
  clock.advance(60_000);
  t.equal(wrong.count('a', 'stale'), undefined);
  t.equal(exhaust(), 60);
  for (let index = 0; index < 10_000; index++) wrong.count(`address ${index}`, 'stale');
  t.equal(wrong.count('a', 'stale'), undefined);
});

t.test('with admin.tls, the port and the commands speak TLS, and a new certificate is taken up', async (t) => {
  const [tls, renewed] = [makeCertificate(t, 'DNS:admin.example'), makeCertificate(t)];
  const admin = adminWithRoles({ listen: `127.0.0.1:${await freePort()}`, tls });
  const gateway = await startGateway(t, { admin, chain: ['cache'] });
  t.match(gateway.adminUrl, /^https:/);
  const asOtto = { SLUICE_ADMIN_TOKEN: tokenOf('operate') };
  const purge = (env, ...flags) => sluice(['cache', 'purge', '/page', '-c', gateway.file, ...flags], { env });
  t.match(await purge(asOtto), { code: 0, stdout: /purged/ });
  t.match(await purge({}), { code: 1, stderr: /needs a token: set SLUICE_ADMIN_TOKEN/ });

  for (const part of ['cert', 'key']) copyFileSync(renewed[part], tls[part]);
  const dispatcher = new Agent({ connect: { ca: readFileSync(renewed.cert) } });
  t.teardown(() => dispatcher.destroy());
  await until(() => request(`${gateway.adminUrl}/healthz`, { dispatcher }).catch(() => false));

  const withoutFile = (env) => sluice(['audit', '--admin', gateway.adminUrl, '-c', 'absent.yaml'], { env });
  t.match(await withoutFile(asOtto), { code: 1, stderr: /self.signed certificate/ });
  t.match(await withoutFile({ ...asOtto, NODE_EXTRA_CA_CERTS: renewed.cert }), {
    code: 0,
    stdout: /otto +command +POST \/v1\/cache\/purge +cache \/page/,
  });
});
