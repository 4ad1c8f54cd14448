// Sells 5 units to 20 buyers in a real Vendure, alone and through the recipe. Exits with 1 unless the shop alone
// oversells, and takes exactly 5 payments through Sluice.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { units } from '../../support/sale.js';
import { freePort, scratchFolder } from '../../support/scratch.js';
import { inScope } from '../../support/script.js';
import { crowd, startRecipe } from '../recipe.js';
import { Buyer } from './buyer.js';

const STOCK = 5;
const PATIENCE = 300_000;

/** sql.js has one connection, which cannot keep two transactions apart. The overselling needs no race. */
async function inTurn(buyers, step) {
  for (const buyer of buyers) await step(buyer);
}

async function fillCarts(buyers, variant) {
  await inTurn(buyers, (buyer) => buyer.add(variant));
  return buyers.filter(({ hasLine }) => hasLine);
}

async function checkOut(buyers) {
  await inTurn(buyers, (buyer) => buyer.reachLastStep());
  await inTurn(buyers, (buyer) => buyer.pay());
}

/** Buyers begin at the shop itself. `openSale` moves them to the gateway, in the runs that have one. */
const SCENARIOS = {
  async 'Each buys one'(buyers, variant, openSale) {
    await openSale();
    await checkOut(await fillCarts(buyers, variant));
  },
  async 'Each raises the line to 3, and goes back to 1 if refused'(buyers, variant, openSale) {
    await openSale();
    const holders = await fillCarts(buyers, variant);
    await inTurn(holders, (buyer) => buyer.setQuantity(3));
    await checkOut(holders);
    const refused = holders.filter(({ hasPaid }) => !hasPaid);
    await inTurn(refused, (buyer) => buyer.setQuantity(1));
    await checkOut(refused);
  },
  async 'Carts were filled before the sale'(buyers, variant, openSale) {
    await fillCarts(buyers, variant);
    await openSale();
    await checkOut(buyers);
  },
};

async function startVendure(t, variants) {
  const port = await freePort();
  const child = fork(new URL('server.js', import.meta.url), [port, variants, STOCK], {
    cwd: scratchFolder(t),
    env: { ...process.env, VENDURE_DISABLE_TELEMETRY: 'true' },
    timeout: PATIENCE,
  });
  const exited = once(child, 'exit');
  t.teardown(() => child.kill('SIGKILL') && exited);
  const next = async () => {
    const [message] = await Promise.race([once(child, 'message'), exited.then(() => [])]);
    if (message === undefined) throw new Error('Vendure has stopped');
    return message;
  };
  await next();
  return { url: `http://127.0.0.1:${port}`, paidFor: (variant) => child.send(variant) && next() };
}

async function run(t, shop, scenario, variant, guarded) {
  const buyers = crowd((index) => new Buyer(shop, variant * 100 + index));
  let gateway;
  await scenario(buyers, variant, async () => {
    if (guarded) gateway = await startRecipe(t, 'vendure', shop, { SALE_SKU: `${variant}`, SALE_STOCK: `${STOCK}` });
    for (const buyer of buyers) buyer.site = gateway ?? shop;
  });
  const paid = await shop.paidFor(variant);
  const [, , , sold] = gateway ? await units(gateway, 'flash') : [];
  const expected = guarded ? [paid.payments, paid.units, sold].every((n) => n === STOCK) : paid.payments > STOCK;
  if (!expected) process.exitCode = 1;
  const figures = `${paid.payments} payments for ${paid.units} units${guarded ? `; the ledger has ${sold} sold` : ''}`;
  console.log(`  ${guarded ? 'through Sluice:' : 'Vendure alone: '} ${figures}${expected ? '' : '  UNEXPECTED'}`);
}

await inScope(async (t) => {
  console.log(`Starting Vendure. Each run has a product of its own with a stock of ${STOCK}, and 20 buyers.`);
  const shop = await startVendure(t, 2 * Object.keys(SCENARIOS).length);
  let variant = 0;
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    console.log(name);
    for (const guarded of [false, true]) await run(t, shop, scenario, ++variant, guarded);
  }
});
