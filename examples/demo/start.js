// `npm start`: the example shop with Sluice before it. `npm start -- --crowd` also sends a crowd.
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { BUYERS, sendCrowd } from './crowd.js';
import { drawFunnel, readFunnel } from './funnel.js';
import { configuredStock, startGateway } from './gateway.js';
import { PRODUCT_PATH, SKU, startShop } from './shop.js';

const interruption = new AbortController();
const { signal } = interruption;
const interrupted = once(signal, 'abort');
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interruption.abort());

const welcome = (stock, shop, { url, adminUrl }) => `
Sluice is selling ${stock} phones.

  gateway  ${url}
  admin    ${adminUrl}
  shop     ${shop.urls.join(' and ')}

Open ${url}${PRODUCT_PATH} in a browser, or try:

  curl -b sid=ada -H 'Content-Type: application/json' -d '{"sku":"${SKU}"}' ${url}/orders
  curl -b sid=ada -X POST ${url}/pay
  curl ${adminUrl}/v1/sales
  curl -s ${adminUrl}/metrics | grep sluice_requests_total

One order in five is shed on purpose (random-fail, in gateway.yaml): try it again.
`;

function verdict(stock, { requests, placed, paid }) {
  const result = paid > stock ? `${paid - stock} oversold` : 'none oversold';
  return `the shop saw ${requests} requests, took ${placed} orders and sold ${paid} of ${stock}: ${result}.`;
}

async function compare(stock, shop, gateway) {
  console.log(`Sending ${BUYERS} buyers...\n`);
  await sendCrowd(gateway.url, signal);
  console.log(`${drawFunnel(await readFunnel(gateway.adminUrl))}\n`);
  console.log(`With Sluice:    ${verdict(stock, shop.books())}`);

  const bareShop = await startShop(stock);
  await sendCrowd(bareShop.urls[0], signal).finally(bareShop.stop);
  console.log(`Without Sluice: ${verdict(stock, bareShop.books())}\n`);
}

async function run({ crowd }) {
  const stock = configuredStock();
  const shop = await startShop(stock);
  let gateway;
  try {
    gateway = await startGateway(shop);
    const ended = Promise.race([interrupted, gateway.ended]);
    console.log(welcome(stock, shop, gateway));
    if (crowd) await Promise.race([compare(stock, shop, gateway), ended]);
    else console.log('To watch a whole sale, run: npm start -- --crowd');
    if (!signal.aborted) console.log('Ctrl-C stops the demo. Each run is a new sale.');
    await ended;
  } finally {
    // The shop goes last, since the gateway finishes what is in flight.
    await Promise.resolve(gateway?.stop()).finally(shop.stop);
  }
}

try {
  await run(parseArgs({ options: { crowd: { type: 'boolean' } } }).values);
} catch (error) {
  // Ctrl-C cuts requests short, and that is no failure.
  if (!signal.aborted) {
    console.error(error.message);
    process.exitCode = 1;
  }
}
