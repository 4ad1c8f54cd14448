import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { dirname } from 'node:path';
import t from 'tap';
import { candidatesFor, parseResolvConf } from '../../../dist/src/http/upstream/discovery/search-list.js';
import { ServerTable } from '../../../dist/src/http/upstream/discovery/server-table.js';
import { startDns } from '../../support/dns.js';
import { apply } from '../../support/editable.js';
import { sluice, startGateway, writeConfig } from '../../support/gateway.js';
import { writePlugin } from '../../support/plugin.js';
import { makeCertificate } from '../../support/tls.js';
import { inParallel, tally, until } from '../../support/wait.js';

const dns = await startDns(t);
const { zone } = dns;
const discover = { resolvers: dns.address, search: [], min_ttl: '100ms' };

/** A server that answers with its `id`. */
async function startServer(t, id, { host = '127.0.0.1', port = 0, tls } = {}) {
  const state = { status: 200, hanging: [], seen: [], sockets: new Set() };
  const server = (tls ? createTlsServer : createServer)(tls ?? {}, (request, response) => {
    state.seen.push({ host: request.headers.host, name: request.socket.servername });
    if (request.headers['x-hang']) state.hanging.push(response);
    else response.writeHead(state.status).end(id);
  });
  server.keepAliveTimeout = 600_000;
  server.on('connection', (socket) => state.sockets.add(socket.on('close', () => state.sockets.delete(socket))));
  await once(server.listen(port, host), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  return Object.assign(state, { port: server.address().port });
}

const configFor = (url, { chain, workers, ...upstream } = {}) => ({
  chain,
  workers,
  upstreams: { shop: { servers: [url], discover, ...upstream } },
});
const answers = (gateway, count) => inParallel(count, 4, async (user) => (await gateway.send('/', { user })).text);
const has = (gateway, count) => until(async () => (await gateway.metric('sluice_discovered_servers')) === count);
const service = (servers, ...records) => ({
  SRV: servers.map(({ port }, index) => ({ port, target: 'node.test', ...records[index] })),
});
zone['node.test'] = { A: ['127.0.0.1'] };

t.test('each address is a server; one that leaves is drained, and only its buyers move', async (t) => {
  const a = await startServer(t, 'a');
  const { port } = a;
  const [b] = await inParallel(2, 1, (index) => startServer(t, 'bc'[index], { host: `127.0.0.${index + 2}`, port }));
  zone['shop.test'] = { A: ['127.0.0.1', '127.0.0.2', '127.0.0.3'] };
  const options = { chain: ['hash-route'], workers: 2, keep_alive: '5m' };
  const gateway = await startGateway(t, configFor(`http://shop.test:${port}`, options));
  const before = await answers(gateway, 60);
  t.same(Object.keys(tally(before)).sort(), ['a', 'b', 'c']);

  const slow = gateway.send('/', { user: before.indexOf('b'), headers: { 'x-hang': 1 } });
  const response = await until(() => b.hanging.pop());
  zone['shop.test'] = { A: ['127.0.0.3', '127.0.0.1'] };
  await has(gateway, 2);
  const after = await answers(gateway, 60);
  t.notOk(after.includes('b'));
  t.same(
    after.map((id, user) => (before[user] === 'b' ? 'b' : id)),
    before,
  );
  response.end('late');
  t.equal((await slow).text, 'late');
  await until(() => b.sockets.size === 0);
  t.notMatch((await gateway.admin('/metrics')).text, /server="[^"]*127\./, 'no address is a label');
  t.equal(await gateway.metric('sluice_upstream_calls_total', { server: `http://shop.test:${port}` }), 121);
});

t.test('a name may come late, and keeps its list through empty and failed look-ups and a reload', async (t) => {
  const { port } = await startServer(t, 'a');
  const url = `http://late.test:${port}`;
  const gateway = await startGateway(t, configFor(url));
  t.equal((await gateway.send('/')).result, 'upstream_failed');
  zone['late.test'] = { A: ['127.0.0.1'], AAAA: 'fail' };
  await has(gateway, 1);
  for (const entry of [undefined, {}, { A: 'fail' }]) {
    zone['late.test'] = entry;
    const failures = await gateway.metric('sluice_discovery_failures_total');
    await until(async () => (await gateway.metric('sluice_discovery_failures_total')) > failures + 1);
    t.equal((await gateway.send('/')).text, 'a');
  }
  t.equal(gateway.logged(/cannot look up/).length, 2, 'once for each outage');
  writeConfig(t, configFor(url, { timeout: '9s' }), dirname(gateway.file));
  await until(() => gateway.logged(/^reloaded/)[0]);
  t.equal((await gateway.send('/')).text, 'a');
});

t.test('a reload changes the list only if it is accepted, and does not go back to an outdated one', async (t) => {
  const [a, b, c] = await inParallel(3, 1, (index) => startServer(t, 'abc'[index]));
  zone['_http._tcp.shop.one'] = service([a]);
  zone['_http._tcp.shop.two'] = service([b]);
  const inDomain = (search, chain) =>
    configFor('http://_http._tcp.shop', { chain, discover: { ...discover, search, min_ttl: '1h', max_ttl: '1h' } });
  const gateway = await startGateway(t, { watch: 'off', ...inDomain(['one']) });
  const refusing = writePlugin(t, 'refusing', () => ({
    onRequest() {},
    start: () => new Promise((_resolve, reject) => setTimeout(reject, 200, new Error('not today'))),
  }));
  t.match(await apply(gateway, { plugins: [refusing], ...inDomain(['two'], ['refusing']) }), { text: /not today/ });
  t.equal((await gateway.send('/')).text, 'a');
  await apply(gateway, inDomain(['two']));
  await until(async () => (await gateway.send('/')).text === 'b');

  await apply(gateway, configFor(`http://127.0.0.1:${c.port}`));
  delete zone['_http._tcp.shop.two'];
  await apply(gateway, inDomain(['two']));
  t.equal((await gateway.send('/')).result, 'upstream_failed', "b's address may be another program's by now");
});

t.test('a look-up is repeated by its TTL, within the bounds, and finds IPv6 addresses', async (t) => {
  for (const name of ['lasting', 'capped']) zone[`${name}.test`] = { AAAA: ['::1'], ttl: 3600 };
  const upstreams = {
    lasting: { servers: ['http://lasting.test'], discover: { ...discover, max_ttl: '1h' } },
    capped: { servers: ['http://capped.test'], discover: { ...discover, max_ttl: '100ms' } },
  };
  const routes = [{ name: 'all', match: { path: '/*' }, upstream: 'lasting' }];
  const gateway = await startGateway(t, { upstreams, routes });
  await until(() => tally(dns.asked)['AAAA capped.test'] > 3);
  t.equal(tally(dns.asked)['AAAA lasting.test'], 1);
  t.same(gateway.logged(/servers have changed/)[0].servers, ['[::1]:80']);
});

t.test('SRV records give ports and weights, and a later priority serves only when the first cannot', async (t) => {
  const servers = await inParallel(3, 1, (index) => startServer(t, 'abc'[index]));
  zone['_http._tcp.shop.test'] = service(servers, { weight: 600 }, { weight: 300 }, { priority: 1, weight: 9000 });
  const health = { path: '/', interval: '20ms', timeout: '10s', unhealthy_after: 1, healthy_after: 1 };
  const gateway = await startGateway(t, configFor('http://_http._tcp.shop.test', { health }));
  t.same(tally(await answers(gateway, 30)), { a: 20, b: 10 });
  for (const server of servers.slice(0, 2)) server.status = 503;
  await until(() => gateway.logged(/is unhealthy/).length === 2);
  t.same(tally(await answers(gateway, 6)), { c: 6 });
  t.equal(await gateway.metric('sluice_server_healthy'), 1);
});

t.test('each discovered server has its own circuit', async (t) => {
  const [good, bad, added] = await inParallel(3, 1, (index) => startServer(t, 'abc'[index]));
  bad.status = 503;
  zone['_http._tcp.circuits.test'] = service([good, bad]);
  const chain = [{ 'circuit-breaker': { min_requests: 2, open_for: '1h' } }];
  const gateway = await startGateway(t, configFor('http://_http._tcp.circuits.test', { chain }));
  await answers(gateway, 8);
  zone['_http._tcp.circuits.test'] = service([added, bad, good]);
  await has(gateway, 3);
  t.same(Object.keys(tally(await answers(gateway, 12))).sort(), ['a', 'c']);
});

t.test('a short name is completed, and stays the name for Host and TLS, as check --connect shows', async (t) => {
  const { cert, key } = makeCertificate(t, 'DNS:shop');
  const server = await startServer(t, 'a', { tls: { cert: readFileSync(cert), key: readFileSync(key) } });
  zone['_https._tcp.shop.svc.test'] = service([server]);
  const options = { tls: { ca: cert }, discover: { ...discover, search: ['other.test', 'svc.test'] } };
  const gateway = await startGateway(t, configFor('https://_https._tcp.shop', options));
  t.equal((await gateway.send('/', { headers: { host: 'www.example' } })).text, 'a');
  const { code, stdout } = await sluice(['check', '--connect', '-c', gateway.file]);
  t.match([code, stdout], [0, new RegExp(`DNS gives 127.0.0.1:${server.port}.*HEAD / gives 200`, 's')]);
  t.notMatch(stdout, 'servers have changed', 'the log is not among the verdicts');
  t.same(server.seen, [
    { host: 'www.example', name: 'shop' },
    { host: 'shop', name: 'shop' },
  ]);

  const probed = await sluice(['probe', '--sku', '42', '-c', gateway.file]);
  t.match([probed.code, probed.stdout, server.seen.length], [0, /No step failed/, 3]);

  const failed = await sluice(['check', '--connect', '-c', writeConfig(t, configFor('http://none.test'))]);
  t.match([failed.code, failed.stdout + failed.stderr], [1, /no records for none.test/]);
});

t.test('names are completed as resolv.conf says', async (t) => {
  const pod = parseResolvConf('search a.svc.local svc.local\nnameserver 127.0.0.1\noptions edns0 ndots:5\n');
  t.same(candidatesFor('shop.b', pod), ['shop.b.a.svc.local', 'shop.b.svc.local', 'shop.b']);
  t.same(candidatesFor('shop.b.', pod), ['shop.b.']);
  t.same(candidatesFor('shop.b', parseResolvConf('search x\ndomain y # z')), ['shop.b', 'shop.b.y']);
  t.same(candidatesFor('shop', parseResolvConf('search .')), ['shop']);
});

t.test(
  'the table holds 256 of the longest entries, and no newcomer takes the slot of one that is leaving',
  async (t) => {
    const table = new ServerTable(new SharedArrayBuffer(ServerTable.BYTES));
    const entry = { host: Array(8).fill('ffff').join(':'), priority: 65_535, weight: 10, name: 15 };
    const slots = [50_000, 60_000].flatMap((first) => {
      table.write(Array.from({ length: 256 }, (_, index) => ({ ...entry, port: first + index })));
      return table.read().map(({ slot }) => slot);
    });
    t.equal(new Set(slots).size, 512);
  },
);
