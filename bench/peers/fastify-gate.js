import rateLimit from '@fastify/rate-limit';
import Fastify from 'fastify';

const app = Fastify({ trustProxy: '127.0.0.1' });
await app.register(rateLimit, { global: false });
const buyerOf = (request) => /(?:^|; )sid=([^;]*)/.exec(request.headers.cookie)?.[1];
const limits = [
  app.createRateLimit({ max: 5, timeWindow: 1000, cache: 500_000, keyGenerator: buyerOf }),
  app.createRateLimit({ max: 300, timeWindow: 60_000, cache: 500_000, keyGenerator: (request) => request.ip }),
];
const left = { 42: 0 };

app.post('/orders', async (request, reply) => {
  for (const limit of limits)
    if ((await limit(request)).isExceeded) return reply.code(429).send({ reason: 'rate_limited' });
  if (left[request.body.sku] >= request.body.quantity) return { ordered: true };
  return reply.code(409).send({ title: 'Sold out.', status: 409, reason: 'sold_out' });
});
await app.listen({ port: Number(process.argv[2]), host: '127.0.0.1' });
