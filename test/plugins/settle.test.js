import { createHmac } from 'node:crypto';
import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { buy, onBothLedgers, saleConfig, units } from '../support/sale.js';
import { startShop } from '../support/shop.js';
import { until } from '../support/wait.js';

const secret = 'what the shop signs with';
const hmac = (text, coding, key = secret) => createHmac('sha256', key).update(text).digest(coding);

async function start(t, settle, ledger) {
  const shop = await startShop(t, ({ user, headers }, response) =>
    response.end(headers['x-say'] ?? JSON.stringify({ id: `order-${user}` })),
  );
  const config = saleConfig({ shop, on_success: 'hold', gate: { success: { order: 'id' } }, ...ledger });
  config.routes.unshift({ name: 'hook', match: { path: '/hook' }, chain: [{ settle }] });
  const gateway = await startGateway(t, config);
  return { shop, gateway, hook: (json, headers) => gateway.send('/hook', { json, headers }) };
}

const WEBHOOK = {
  signature: { from: 'header.x-signature', secret: ['an earlier secret', secret] },
  order: 'body.id',
  confirm: { 'body.status': 'paid' },
  release: { 'body.status': 'cancelled' },
  refund: { 'body.status': 'refunded' },
};
const signed = (json, key) => [json, { 'x-signature': hmac(JSON.stringify(json), 'base64', key) }];

onBothLedgers(t, 'a signed webhook settles an order, and its replays change nothing', async (t, ledger) => {
  const { shop, gateway, hook } = await start(t, WEBHOOK, ledger);
  const { claim } = await buy(gateway, 'a');
  await buy(gateway, 'b');
  const tell = (id, status) => hook(...signed({ id, status }));
  const paid = { id: 'order-a', status: 'paid' };
  t.same([(await hook(paid)).reason, (await hook(...signed(paid, 'a guess'))).reason], ['blocked', 'blocked']);
  t.same([(await hook({ webhook_id: 1 })).status, (await tell('ordinary', 'paid')).json], [200, { claims: [] }]);
  t.same(await units(gateway), [0, 2, 0, 0]);

  t.same((await tell('order-a', 'paid')).json, { claims: [{ id: claim, state: 'sold' }] });
  for (const id of ['order-a', 'order-b']) await tell(id, 'cancelled');
  t.same(await units(gateway), [1, 0, 0, 1]);
  for (const status of ['refunded', 'paid', 'refunded']) await tell('order-a', status);
  t.same([await units(gateway), shop.seen.length], [[2, 0, 0, 0], 2]);
});

t.test("a webhook that overtakes its order's answer still counts", async (t) => {
  const { shop, gateway, hook } = await start(t, WEBHOOK);
  const buying = buy(gateway, 'a', { hang: true });
  await until(() => shop.hanging.length === 1);
  await hook(...signed({ id: 7, status: 'paid' }));
  shop.hanging[0].end('{"id": 7}');
  await buying;
  t.ok(await until(async () => (await units(gateway))[3] === 1));
});

t.test('a signature may cover a timestamp, which must be recent', async (t) => {
  const signature = {
    from: 'header.x-signature',
    secret,
    timestamp: { field: 'header.x-signature', pattern: 't=(\\d+)' },
  };
  const { gateway, hook } = await start(t, { signature, claim: 'body.claim', confirm: 'always' });
  const body = { claim: (await buy(gateway, 'a')).claim };
  const now = Math.floor(Date.now() / 1000);
  const at = (time, signedAt = time) => ({
    'x-signature': `t=${time},v1=00,v1=${hmac(`${signedAt}.${JSON.stringify(body)}`, 'hex')}`,
  });
  t.same(
    [(await hook(body, at(now - 600))).reason, (await hook(body, at(now, now - 600))).reason],
    ['blocked', 'blocked'],
  );
  t.match((await hook(body, at(now))).json.claims, [{ state: 'sold' }]);
});

onBothLedgers(
  t,
  'a callback counts only if the shop accepts it, even while the store is away',
  async (t, ledger, redis) => {
    const { gateway, hook } = await start(
      t,
      { order: 'body.id', confirm: 'always', success: { body: '^success$' } },
      ledger,
    );
    await buy(gateway, 'a');
    t.equal((await hook({ id: 'order-a' }, { 'x-say': 'bad signature' })).text, 'bad signature');
    t.same(await units(gateway), [1, 1, 0, 0]);
    redis?.signal('SIGSTOP');
    t.equal((await hook({ id: 'order-a' }, { 'x-say': 'success' })).text, 'success');
    redis?.signal('SIGCONT');
    t.ok(await until(async () => (await units(gateway))[3] === 1));
  },
);
