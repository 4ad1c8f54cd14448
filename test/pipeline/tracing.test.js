import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { connect } from 'node:net';
import t from 'tap';
import { startCollector } from '../support/collector.js';
import { startDns } from '../support/dns.js';
import { apply } from '../support/editable.js';
import { spawnGateway, startGateway } from '../support/gateway.js';
import { connectHttp2 } from '../support/http2.js';
import { buy, saleConfig } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { makeCertificate } from '../support/tls.js';
import { inParallel, until } from '../support/wait.js';

const TRACE = '0af7651916cd43dd8448eb211c80319c';
const CALLER = 'b7ad6b7169203331';
const SAMPLED = `00-${TRACE}-${CALLER}-01`;

const requestsIn = (spans) => spans.filter(({ kind }) => kind === 'server');

/** `spansOf(count)` waits for the spans of that many requests. A request's own span is its last. */
async function start(t, { tracing, ...options } = {}) {
  const [shop, collector] = await Promise.all([startShop(t), startCollector(t)]);
  const config = saleConfig({ shop, tracing: { otlp: collector.url, sample: '100%', ...tracing }, ...options });
  const gateway = await startGateway(t, { watch: 'off', ...config });
  const spansOf = (count) => until(() => requestsIn(collector.spans).length >= count && collector.spans);
  return { shop, collector, gateway, config, spansOf };
}

const named = (spans, name) => spans.find((span) => span.name === name);

/** Each span as "parent > name". */
const treeOf = (spans) =>
  spans.map(({ name, parent }) => `${spans.find(({ id }) => id === parent)?.name ?? ''} > ${name}`).sort();

t.test('the SDK is loaded only for a config that has tracing', async (t) => {
  const isLoaded = () => Object.keys(createRequire(import.meta.url).cache).some((file) => file.includes('sdk-trace'));
  const shop = await startShop(t);
  await (await startGateway(t, { shop })).send('/', { headers: { traceparent: SAMPLED } });
  t.same([isLoaded(), shop.seen[0].headers.traceparent], [false, SAMPLED]);
  await start(t);
  t.ok(isLoaded());
});

t.test("an order continues the caller's trace through the chain, the ledger and the shop", async (t) => {
  const tracing = { service: 'gate', headers: { 'X-Key': 'for-the-collector' } };
  const { shop, collector, gateway, spansOf } = await start(t, { tracing });
  const headers = { traceparent: SAMPLED, tracestate: 'vendor=private-state', authorization: 'private-token' };
  const order = { user: 'private-buyer', json: { sku: '42' }, headers };
  const { claim } = await gateway.send('/orders?private-query=1', order);
  const spans = await spansOf(1);
  t.same(treeOf(spans), [
    ' > POST buy',
    'POST buy > chain',
    'POST buy > ledger settle',
    'POST buy > shop',
    'chain > stock-gate',
    'stock-gate > ledger claim',
  ]);
  t.same([...new Set(spans.map(({ traceId }) => traceId))], [TRACE]);
  t.has(named(spans, 'POST buy'), { parent: CALLER, kind: 'server', failed: false });
  t.same(named(spans, 'POST buy').attributes, {
    'http.request.method': 'POST',
    'http.response.status_code': 200,
    'sluice.route': 'buy',
    'sluice.plugin': 'upstream',
    'sluice.outcome': 'forwarded',
    'sluice.claim': claim,
  });
  t.equal(named(spans, 'ledger claim').attributes['sluice.claim'], claim);
  t.has(named(spans, 'shop'), { kind: 'client', resource: { 'service.name': 'gate' } });
  t.has(shop.seen[0].headers, { ...headers, traceparent: `00-${TRACE}-${named(spans, 'shop').id}-01` });
  t.has(collector.seen[0], {
    url: '/v1/traces',
    headers: { 'content-type': 'application/x-protobuf', 'x-key': 'for-the-collector' },
  });
  t.notMatch(collector.seen.map(({ body }) => body.toString('latin1')).join(), /private|\/orders/);
});

t.test('a refusal has its reason, and only a fault is an error', async (t) => {
  const { shop, gateway, spansOf } = await start(t);
  await buy(gateway, 'ann');
  t.equal((await buy(gateway, 'ann')).reason, 'limit_reached');
  shop.server.close().closeAllConnections();
  t.equal((await gateway.send('/page')).reason, 'upstream_failed');
  const spans = await spansOf(3);
  const withReason = spans.filter(({ attributes }) => attributes['sluice.reason']);
  t.same(withReason.map(({ name, attributes, failed }) => [name, attributes['sluice.reason'], failed]).sort(), [
    ['GET rest', 'upstream_failed', true],
    ['POST buy', 'limit_reached', false],
    ['ledger claim', 'limit_reached', false],
    ['stock-gate', 'limit_reached', false],
  ]);
  t.equal(spans.findLast(({ name }) => name === 'shop').failed, true);
});

t.test('a queued order reaches the shop in its trace', async (t) => {
  const { shop, gateway, spansOf } = await start(t, { gate: { queue: { rate: '100/s' } } });
  const { claim } = await buy(gateway, 'ann');
  await until(() => shop.seen.length > 0);
  const spans = await spansOf(1);
  const { traceId, id } = named(spans, 'POST buy');
  t.equal(named(spans, 'ledger queue').attributes['sluice.claim'], claim);
  t.equal(shop.seen[0].headers.traceparent, `00-${traceId}-${id}-01`);
});

t.test("a payment's callback has the spans of its settlement", async (t) => {
  const { gateway, config, spansOf } = await start(t, { on_success: 'hold' });
  const settle = { claim: 'body.claim', confirm: { 'body.state': 'paid' }, success: { status: 200 } };
  config.routes.unshift({ name: 'paid', match: { path: '/paid' }, chain: [{ settle }] });
  t.equal((await apply(gateway, config)).status, 200);
  const { claim } = await buy(gateway, 'ann');
  await gateway.send('/paid', { json: { claim, state: 'paid' } });
  const spans = await spansOf(2);
  t.match(treeOf(spans).join(), /POST paid > ledger settle.*settle > ledger expect/);
  t.equal(named(spans, 'POST paid').attributes['sluice.claim'], claim);
});

t.test('a traceparent that is not valid starts a new trace', async (t) => {
  const { shop, gateway } = await start(t);
  const invalid = ['nonsense', `ff-${TRACE}-${CALLER}-01`, `00-${TRACE}-${'0'.repeat(16)}-01`, [SAMPLED, SAMPLED]];
  for (const traceparent of invalid) await gateway.send('/', { headers: { traceparent, tracestate: 'a=b' } });
  for (const { headers } of shop.seen) {
    t.match(headers.traceparent, new RegExp(`^00-(?!${TRACE})[\\da-f]{32}-[\\da-f]{16}-01$`));
    t.equal(headers.tracestate, undefined);
  }
  t.equal(shop.seen.length, invalid.length);
});

t.test('a client cannot force sampling, here or at the shop', async (t) => {
  const { shop, gateway, spansOf } = await start(t, { tracing: { sample: '20%' } });
  await inParallel(300, 8, () => gateway.send('/', { headers: { traceparent: SAMPLED } }));
  const passed = shop.seen.map(({ headers }) => headers.traceparent);
  const traced = passed.filter((value) => value.endsWith('-01')).length;
  // The mean is 60, and each bound is over seven standard deviations from it.
  t.ok(traced > 8 && traced < 120, `${traced} of 300`);
  t.equal(requestsIn(await spansOf(traced)).length, traced);
  t.ok(passed.every((value) => value.includes(TRACE) && !value.includes(CALLER)));
});

t.test('a collector that fails is logged once, and no request is traced for a while', async (t) => {
  const { shop, collector, gateway } = await start(t);
  collector.status = 503;
  await gateway.send('/');
  await until(() => gateway.logged(/collector takes no spans/).length > 0);
  t.equal((await gateway.send('/')).status, 200);
  t.equal(shop.seen[1].headers.traceparent, undefined);
  t.equal(await gateway.metric('sluice_spans_total', { result: 'dropped' }), 2);
  t.match(gateway.logged(/collector/), [{ cause: 'it answered 503' }]);
});

t.test('a collector that never answers gets a bounded number of spans, and the gateway still stops', async (t) => {
  const chain = Array.from({ length: 28 }, () => ({ 'random-fail': { ratio: 0 } }));
  const { collector, gateway } = await start(t, { routes: [{ name: 'all', match: { path: '/*' }, chain }] });
  collector.status = undefined;
  const answers = await inParallel(200, 8, () => gateway.send('/'));
  t.ok(answers.every(({ status }) => status === 200));
  await gateway.stop();
  const { length } = collector.spans;
  t.ok(length > 0 && length <= 4096 + 256, `${length} of ${200 * 31}`);
});

t.test('a reload turns tracing off and on, and loses no span', async (t) => {
  const { gateway, collector, config } = await start(t);
  for (const tracing of ['off', config.tracing]) {
    await gateway.send('/');
    t.equal((await apply(gateway, { ...config, tracing })).status, 200);
  }
  await buy(gateway, 'ann');
  await gateway.stop();
  t.same(
    requestsIn(collector.spans)
      .map(({ name }) => name)
      .sort(),
    ['GET rest', 'POST buy'],
  );
});

t.test("the warm-up emits no span and asks no DNS, and OpenTelemetry's variables change nothing", async (t) => {
  const [shop, collector, other] = await Promise.all([startShop(t), startCollector(t), startCollector(t)]);
  const dns = await startDns(t, { 'shop.test': { A: ['127.0.0.1'] } });
  const env = {
    SLUICE_WARM_UP: 'on',
    OTEL_EXPORTER_OTLP_ENDPOINT: other.url,
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: other.url,
    OTEL_TRACES_SAMPLER: 'always_off',
  };
  const tls = [makeCertificate(t, 'DNS:other.test', 'ec'), makeCertificate(t, 'DNS:localhost', 'ec')];
  const discover = { resolvers: dns.address, search: [], min_ttl: '1h', max_ttl: '1h' };
  const origin = 'https://www.shop.example';
  const config = saleConfig({
    ...{ shop, tls, http2: 'on', proxy_protocol: 'on', trusted_proxies: ['127.0.0.1'], cors: { origins: origin } },
    upstreams: { shop: { servers: [shop.url.replace('127.0.0.1', 'shop.test')], discover } },
    tracing: { otlp: collector.url, sample: '100%' },
  });
  const gateway = await spawnGateway(t, config, { env });
  t.match(await until(() => gateway.logged(/warmed up|warm-up/)[0], 60_000), { msg: 'warmed up' });

  const socket = connect(new URL(gateway.url).port, '127.0.0.1');
  await new Promise((resolve) => socket.write('PROXY TCP4 192.0.2.1 127.0.0.1 1 1\r\n', resolve));
  const client = await connectHttp2(t, gateway.url, { socket, servername: 'localhost', ca: readFileSync(tls[1].cert) });
  const asking = { method: 'OPTIONS', headers: { origin, 'access-control-request-method': 'POST' } };
  for (const [options, status] of [
    [asking, 204],
    [{ headers: { origin, traceparent: SAMPLED } }, 200],
  ])
    t.has(await client.send('/', options), { status, headers: { 'access-control-allow-origin': origin } });
  await until(() => named(collector.spans, 'GET rest'));
  t.equal(await gateway.kill('SIGTERM'), 0);
  t.match(treeOf(collector.spans).join(), /^ > GET rest, > OPTIONS [^,]*,GET rest > shop$/);
  t.same(
    shop.seen.map(({ headers }) => [headers['x-forwarded-for'], headers.traceparent]),
    [['192.0.2.1', `00-${TRACE}-${named(collector.spans, 'shop').id}-01`]],
  );
  t.same([other.seen, dns.asked.sort()], [[], ['A shop.test', 'AAAA shop.test']]);
});
