import { setTimeout as sleep } from 'node:timers/promises';
import { startShop } from '../test/support/shop.js';

/**
 * A shop with no idea of stock, whose own record judges the gateways. It sells on `/orders`, or with `holds`, on `/pay`.
 * While `moody`, it turns some requests down, and answers others with 500, before or after selling.
 */
export async function startJudgingShop(t, random, holds) {
  const shop = { sales: [], moody: true, busy: 0 };
  const server = await startShop(t, async ({ url, user, body, headers }, response) => {
    shop.busy++;
    await sleep(random() * 30);
    const mood = shop.moody ? random() : 1;
    const status = mood < 0.1 ? 409 : mood < 0.16 ? 500 : 200;
    const acts = status === 200 || (status === 500 && mood > 0.13);
    if (acts && url === (holds ? '/pay' : '/orders')) {
      shop.sales.push({ user, claim: headers['sluice-claim'], quantity: JSON.parse(body).quantity ?? 1 });
    }
    response.writeHead(status).end();
    shop.busy--;
  });
  return Object.assign(shop, {
    url: server.url,
    unitsSold: () => shop.sales.reduce((sum, { quantity }) => sum + quantity, 0),
    hasSold: (claim) => shop.sales.some((sale) => sale.claim === claim),
    claimsSoldTwice: () => shop.sales.length - new Set(shop.sales.map(({ claim }) => claim)).size,
    buyersOver(limit) {
      const units = new Map();
      for (const { user, quantity } of shop.sales) units.set(user, (units.get(user) ?? 0) + quantity);
      return [...units.values()].filter((bought) => bought > limit).length;
    },
  });
}
