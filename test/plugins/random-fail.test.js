import t from 'tap';
import { startGateway } from '../support/gateway.js';
import { startShop } from '../support/shop.js';
import { inParallel, tally } from '../support/wait.js';

async function shedOf(t, ratio, requests) {
  const shop = await startShop(t);
  const gateway = await startGateway(t, { shop, chain: [{ 'random-fail': { ratio } }] });
  const { shed = 0 } = tally(await inParallel(requests, 20, async () => (await gateway.send('/')).result));
  t.equal(shop.seen.length, requests - shed);
  return shed;
}

t.test('it sheds about its ratio', async (t) => {
  t.equal(await shedOf(t, 0, 50), 0);
  t.equal(await shedOf(t, '100%', 50), 50);
  // The bounds are seven standard deviations out.
  const shed = await shedOf(t, '20%', 1000);
  t.ok(shed > 110 && shed < 290, `${shed} of 1000`);
});
