import { makeCertificate } from '../test/support/tls.js';
import { haproxy, nginx, node, peerFile, startRedis, varnish } from './servers.js';

// Each scenario is one kind of request, the answer that it must get, and who takes part. `required` and
// `stretch` are targets for Sluice's CPU, in multiples of the first peer's.
// The peers' halves of each policy are in peers/.

const LIMITS = {
  'rate-limit': {
    limits: [
      { by: 'user', rate: '5/s' },
      { by: 'ip', rate: '300/m' },
    ],
  },
};
const GATE = { 'stock-gate': { sku: 'body.sku', quantity: 'body.quantity', on_success: 'hold' } };

export const FULL_CHAIN = [LIMITS, { 'random-fail': { ratio: 0 } }, 'hash-route', 'circuit-breaker', GATE];

export const soldOut = (shop) => ({ shop, sales: { phone: { sku: '42', stock: 0 } }, chain: FULL_CHAIN });

export const SOLD_OUT = { method: 'POST', path: '/orders', status: 409, marker: 'sold_out' };

const soldOutContenders = {
  sluice: (scope, { shop, sluice }) => sluice(scope, soldOut(shop)),
  'nginx + Lua': nginx,
};

const overTls = (start) => async (scope, surroundings) => {
  const server = await start(scope, { ...surroundings, tls: makeCertificate(scope) });
  return { ...server, url: server.url.replace('http:', 'https:') };
};

const soldOutOverTls = {
  sluice: overTls((scope, { shop, tls, sluice }) => sluice(scope, { ...soldOut(shop), tls })),
  'nginx + Lua': overTls(nginx),
};

const cacheHit = (size) => ({
  title: `Cache hit, ${size.replace('kb', ' KB')}`,
  work: { method: 'GET', path: `/cached/${size}`, status: 200, marker: 'the end' },
  required: 0.9,
  contenders: {
    sluice: (scope, { shop, sluice }) => sluice(scope, { shop, chain: [{ cache: { ttl: '1h', force: true } }] }),
    'nginx proxy_cache': nginx,
    varnish,
  },
});

/** Redis shares the server's core, and its time is counted. */
const withRedis = (start) => async (scope, surroundings) => {
  const redis = await startRedis(scope);
  const server = await start(scope, { ...surroundings, redis });
  return { ...server, pids: [...server.pids, ...redis.pids] };
};

/** Both may use both cores, which they share with wrk. */
const byWorkers = Object.fromEntries(
  [2, 1].map((workers) => [
    `sluice, workers: ${workers}`,
    async (scope, { shop, sluice }) => {
      const redis = `redis://127.0.0.1:${(await startRedis(scope)).port}`;
      return sluice(scope, { ...soldOut(shop), redis, workers }, { cores: '0,1' });
    },
  ]),
);

export const SCENARIOS = {
  'sold-out': {
    title: 'Sold-out refusal, 200,000 buyers',
    work: SOLD_OUT,
    required: 0.9,
    stretch: 0.65,
    contenders: { ...soldOutContenders, fastify: node('fastify-gate'), floor: node('floor') },
  },
  // The peers have no page to compare with, so run it with --against, or beside sold-out.
  'sold-out-page': {
    title: 'Sold-out refusal, as a page',
    work: { ...SOLD_OUT, path: '/form' },
    contenders: { sluice: soldOutContenders.sluice },
  },
  'rate-limit': {
    title: 'Rate-limit refusal',
    // nginx's slowest rate lets each address through once a minute.
    work: { method: 'GET', path: '/limited', buyers: 1000, status: 429, marker: 'rate_limited', strays: 1000 },
    required: 1.5,
    contenders: {
      sluice: (scope, { shop, sluice }) =>
        sluice(scope, { shop, chain: [{ 'rate-limit': { limits: { by: 'ip', rate: '1/h' } } }] }),
      'nginx limit_req': nginx,
      haproxy,
    },
  },
  'cache-1kb': cacheHit('1kb'),
  'cache-32kb': cacheHit('32kb'),
  'pass-through': {
    title: 'Pass-through, 1 KB',
    work: { method: 'GET', path: '/pages/1kb', status: 200, marker: 'the end' },
    required: 1.5,
    stretch: 1,
    contenders: {
      sluice: (scope, { shop, sluice }) => sluice(scope, { shop }),
      nginx,
      'http-proxy': node('http-proxy'),
      '@fastify/http-proxy': node('fastify-proxy'),
    },
  },
  claim: {
    title: "A granted claim, with Redis's CPU",
    work: { method: 'POST', path: '/claims', status: 200, marker: 'ordered' },
    required: 2,
    stretch: 1.5,
    contenders: {
      sluice: withRedis((scope, { shop, redis, sluice }) => {
        const sales = { phone: { sku: '42', stock: 1e9, per_user: 1000 } };
        return sluice(scope, { shop, redis: `redis://127.0.0.1:${redis.port}`, sales, chain: [GATE] });
      }),
      'nginx + Lua': withRedis(nginx),
    },
  },
  'new-connection': {
    title: 'A new connection for each refusal',
    work: { ...SOLD_OUT, connection: 'close' },
    required: 1.5,
    contenders: soldOutContenders,
  },
  'tls-keep-alive': { title: 'Refusal over TLS, kept alive', work: SOLD_OUT, stretch: 1.2, contenders: soldOutOverTls },
  'tls-resumed': {
    title: 'Refusal over TLS 1.2, resumed handshake',
    resumes: true,
    // With TLS 1.3, wrk uses a ticket once, and Node sends no new one on a resumed connection: only half would resume.
    work: { ...SOLD_OUT, connection: 'close', opensslConfig: peerFile('tls-1.2.cnf') },
    stretch: 1.2,
    contenders: soldOutOverTls,
  },
  'two-workers': { title: 'Sold-out refusal, on both cores', work: SOLD_OUT, required: 1.15, contenders: byWorkers },
  'hot-key': {
    title: 'One hot key, on both cores',
    work: { ...SOLD_OUT, buyers: 1, status: 429, marker: 'rate_limited', strays: 100 },
    required: 1.15,
    contenders: byWorkers,
  },
};

export const HEADLINE = [
  'sold-out',
  'cache-32kb',
  'pass-through',
  'claim',
  'new-connection',
  'tls-keep-alive',
  'tls-resumed',
];
