import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { startShop } from '../support/shop.js';

t.test('on passes; off refuses, or gives the fixed reply', async (t) => {
  const route = (name, options) => ({ name, match: { path: `/${name}` }, chain: [{ switch: options }] });
  const gateway = await startGateway(t, {
    shop: await startShop(t),
    switches: { reviews: 'on', tips: 'off' },
    replies: { switched_off: { body: 'later' } },
    routes: [
      route('a', { name: 'reviews' }),
      route('b', { name: 'tips' }),
      route('c', { name: 'tips', reply: { status: 200, json: [] } }),
    ],
  });
  t.equal((await gateway.send('/a')).text, 'shop');
  t.match(await gateway.send('/b'), { status: 503, reason: 'switched_off', text: 'later' });
  t.match(await gateway.send('/c'), { status: 200, reason: 'switched_off', text: /^\[\]$/ });
  t.equal(await gateway.metric('sluice_requests_total', { plugin: 'switch', outcome: 'switched_off' }), 2);
});
