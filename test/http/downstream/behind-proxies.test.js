import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { seeded } from '../../../fuzz/mutation.js';
import { proxyHeader } from '../../../fuzz/proxy-header.js';
import { program } from '../../../scripts/programs.js';
import { apply } from '../../support/editable.js';
import { startGateway } from '../../support/gateway.js';
import { rawConnection, rawExchange, send } from '../../support/http.js';
import { connectHttp2 } from '../../support/http2.js';
import { freePort, scratchFolder } from '../../support/scratch.js';
import { startShop } from '../../support/shop.js';
import { makeCertificate } from '../../support/tls.js';
import { until } from '../../support/wait.js';

const V1 = 'PROXY TCP4 192.0.2.1 192.0.2.2 50000 443\r\n';
const V2 = '\r\n\r\n\0\r\nQUIT\n';
const GET = 'GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 203.0.113.9\r\nConnection: close\r\n\r\n';
const BEHIND = { proxy_protocol: 'on', trusted_proxies: ['127.0.0.1', '10.0.0.0/8'] };

const shop = await startShop(t);
const lastHops = () => shop.seen.at(-1).headers['x-forwarded-for'];

/** A real HAProxy with a port for each of `servers`. It presents every client as 198.51.100.7. */
async function startHaproxy(t, servers) {
  const ports = [];
  for (const _ of servers) ports.push(await freePort());
  const sections = servers.map(
    (server, index) => `listen to${index}
      bind 127.0.0.1:${ports[index]}
      tcp-request connection set-src ipv4(198.51.100.7)
      server sluice ${server}\n`,
  );
  const file = join(scratchFolder(t), 'haproxy.cfg');
  const timeouts = ['connect', 'client', 'server'].map((side) => `timeout ${side} 30s\n`);
  writeFileSync(file, `global\nmaxconn 100\ndefaults\nmode tcp\n${timeouts.join('')}${sections.join('')}`);
  const child = spawn(program('haproxy'), ['-db', '-f', file], { stdio: 'ignore' });
  const exited = once(child, 'exit');
  t.teardown(() => child.kill('SIGKILL') && exited);
  await until(() => rawConnection(t, `http://127.0.0.1:${ports.at(-1)}`).catch(() => false));
  return ports;
}

t.test("behind HAProxy, the client's address comes through: both versions, plain and before TLS", async (t) => {
  const tls = makeCertificate(t);
  const ca = readFileSync(tls.cert);
  const plain = await startGateway(t, { shop, ...BEHIND, http2: 'on', workers: 2 });
  const secure = await startGateway(t, { shop, ...BEHIND, http2: 'on', tls });
  const versions = ['send-proxy', 'send-proxy-v2 proxy-v2-options crc32c'];
  const servers = [plain, secure].flatMap(({ url }) => versions.map((version) => `${new URL(url).host} ${version}`));
  for (const [index, port] of (await startHaproxy(t, servers)).entries()) {
    const url = `${index < 2 ? 'http' : 'https'}://127.0.0.1:${port}`;
    const headers = { 'x-forwarded-for': '203.0.113.9' };
    shop.seen.length = 0;
    if (index < 2) await send(url, '/', { headers });
    else await once(request(url, { ca, headers, agent: false }).end(), 'response');
    const client = await connectHttp2(t, url, { ca });
    await client.send('/', { headers, body: Buffer.alloc(200_000) });
    t.same(
      shop.seen.map(({ headers }) => headers['x-forwarded-for']),
      ['198.51.100.7', '198.51.100.7'],
      servers[index],
    );
  }
});

for (const fast_lane of ['on', 'off']) {
  t.test(`a trusted proxy must send a valid header, and nobody else may (fast_lane ${fast_lane})`, async (t) => {
    const gateway = await startGateway(t, { shop, fast_lane, ...BEHIND });
    const believed = {
      [V1]: '192.0.2.1',
      'PROXY TCP6 2001:DB8::1 ::1 1 2\r\n': '2001:db8::1',
      [`${V2}\x21\x21\0\x24\x20\x01\x0d\xb8${'\0'.repeat(32)}`]: '2001:db8::',
      [`${V2}\x21\x11\x10\x0c\xc0\0\x02\x01${'\0'.repeat(8 + 4096)}`]: '192.0.2.1',
      'PROXY TCP4 10.0.0.1 10.0.0.2 1 2\r\n': '203.0.113.9, 10.0.0.1',
      'PROXY UNKNOWN\r\n': '203.0.113.9, 127.0.0.1',
      [`${V2}\x20\0\0\0`]: '203.0.113.9, 127.0.0.1',
    };
    for (const [header, hops] of Object.entries(believed)) {
      t.same((await rawExchange(t, gateway.url, header + GET)).statuses, [200]);
      t.equal(lastHops(), hops);
    }
    const slow = await rawConnection(t, gateway.url);
    for (const piece of [V1.slice(0, 3), V1.slice(3, -1), '\n', GET]) await sleep(10, slow.write(piece));
    await slow.closed;
    t.equal(lastHops(), '192.0.2.1');

    const invalid = [
      '',
      V1.replace('\r', ''),
      V1.replace('TCP4', 'TCP6'),
      V1.replace('.1 ', '.01 '),
      V1.replace('443', '65536'),
      `PROXY UNKNOWN ${'a'.repeat(100)}\r\n`,
      `${V2}\x31\x11\0\0`,
      `${V2}\x21\x41\0\0`,
      `${V2}\x21\x11\0\x04abcd`,
    ];
    for (const header of invalid) t.equal((await rawExchange(t, gateway.url, header + GET)).received, '');
    t.equal(await gateway.metric('sluice_proxy_protocol_errors_total'), invalid.length);
    t.match(gateway.logged(/no valid PROXY header/), [{ level: 'warn', proxy: '127.0.0.1' }]);
    t.same((await rawExchange(t, gateway.url, V1 + V1 + GET)).statuses, [400], "a client's own header");

    await apply(gateway, { shop, fast_lane, ...BEHIND, trusted_proxies: ['10.0.0.0/8'] });
    t.same((await rawExchange(t, gateway.url, V1 + GET)).statuses, [400]);
    await rawExchange(t, gateway.url, GET);
    t.equal(lastHops(), '127.0.0.1');
  });
}

t.test('the parser of PROXY headers holds up under mutation', async (t) => {
  const random = seeded(1);
  const taken = Array.from({ length: 5000 }, () => proxyHeader.check(proxyHeader.make(random), random));
  t.ok(taken.includes(true) && taken.includes(false));
});

t.test('client_ip_header is believed from a trusted proxy, and is otherwise kept from the shop', async (t) => {
  const chain = [{ 'rate-limit': { limits: [{ by: 'ip', rate: '1/h' }] } }];
  const config = { shop, chain, client_ip_header: 'CF-Connecting-IP', trusted_proxies: ['127.0.0.1'] };
  const gateway = await startGateway(t, config);
  const from = async (address, forwarded) => {
    const headers = { 'CF-Connecting-IP': address, CF_Connecting_IP: '192.0.2.99', 'X-Forwarded-For': forwarded };
    return (await gateway.send('/', { headers })).status;
  };
  t.same([await from('192.0.2.1', '203.0.113.1'), await from('192.0.2.2', '203.0.113.1')], [200, 200]);
  t.match(shop.seen.at(-1).headers, { 'cf-connecting-ip': '192.0.2.2', cf_connecting_ip: undefined });
  t.equal(await from('192.0.2.1', '203.0.113.2'), 429);
  t.equal(await from('nonsense', '203.0.113.3'), 200);
  t.equal(await from(['192.0.2.3', '192.0.2.4'], '203.0.113.3'), 429, 'X-Forwarded-For decides if it is unclear');

  await apply(gateway, { ...config, trusted_proxies: ['10.0.0.1'] });
  t.same([await from('192.0.2.5', '203.0.113.5'), await from('192.0.2.6', '203.0.113.6')], [200, 429]);
  t.notOk(shop.seen.at(-1).headers['cf-connecting-ip']);
});

t.test('keys that could not work are refused', async (t) => {
  await t.rejects(startGateway(t, { proxy_protocol: 'on' }), /"trusted_proxies" too/);
  await t.rejects(startGateway(t, { client_ip_header: 'X-Client', trusted_proxies: [] }), /"trusted_proxies" too/);
  await t.rejects(startGateway(t, { ...BEHIND, client_ip_header: 'X-Forwarded-For' }), /read without this key/);
  await t.rejects(startGateway(t, { ...BEHIND, client_ip_header: 'a b' }), /a header's name/);
});
