import t from 'tap';
import { sluice, startGateway } from '../../support/gateway.js';
import { saleConfig } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { startProviderMock } from './provider-mock.js';

const shop = await startShop(t);
t.jobs = 2;

async function rehearse(t, challenge) {
  const config = saleConfig({ shop, sale: { stock: 20 } });
  config.routes[0].chain.unshift({ challenge });
  const gateway = await startGateway(t, config);
  const order = ['--order', '/orders', '--body', '{"sku":42}', '-H', 'Cookie: sid={{buyer}}'];
  const crowd = ['--buyers', '10', '--browsers', '0', '--json', '--yes'];
  return { gateway, ...(await sluice(['rehearse', gateway.url, '--admin', gateway.adminUrl, ...order, ...crowd])) };
}

t.test('rehearsed buyers solve a proof of work, once each', async (t) => {
  const { gateway, stdout } = await rehearse(t, { work: { max: 1000 } });
  t.has(JSON.parse(stdout), { ok: true, orders: { accepted: 10 } });
  t.equal(await gateway.metric('sluice_challenges_total', { result: 'solved' }), 10);
});

t.test("a provider's challenge ends a rehearsal, with the cause", async (t) => {
  const { code, stderr } = await rehearse(t, (await startProviderMock(t)).options('turnstile'));
  t.not(code, 0);
  t.match(stderr, /challenge by turnstile, which no script can solve; rehearse with "enforce: off"/);
});
