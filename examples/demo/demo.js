// `sluice demo`, which `npm start` runs: the example shop with Sluice before it.
import { once } from 'node:events';
import { rehearseOn, sendBuyers } from './crowd.js';
import { COMMAND, configuredStock, PLAIN_CONFIG, ROOM_CONFIG, startGateway } from './gateway.js';
import { PRODUCT_PATH, SKU, startShop } from './shop.js';

const interruption = new AbortController();
const { signal } = interruption;
const interrupted = once(signal, 'abort');

const BUYERS = 3000;

/** Others in line, who leave some phones for the person at the browser. */
const COMPANY = 60;

/** A person needs time to open the page, and a line slow enough to watch. A crowd needs neither. */
const roomTerms = (crowd) => ({
  SALE_STARTS_AT: new Date(Date.now() + (crowd ? 5000 : 30_000)).toISOString(),
  ROOM_RATE: crowd ? '100/s' : '3/s',
});

const welcome = (stock, shop, { url, adminUrl }) => `
Sluice is selling ${stock} phones.

  gateway  ${url}
  admin    ${adminUrl}
  shop     ${shop.urls.join(' and ')}
`;

const roomHints = ({ url, adminUrl }) => `\
Open ${url}${PRODUCT_PATH} in a browser to join the waiting room, or try:

  curl -b sid=ada -X POST ${url}/.sluice/room/phone
  curl -b sid=ada -H 'Content-Type: application/json' -d '{"sku":"${SKU}"}' ${url}/orders
  curl ${adminUrl}/v1/rooms
`;

const plainHints = ({ url, adminUrl }) => `\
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
  console.log(`${await rehearseOn(gateway, BUYERS, signal)}\n`);
  console.log(`With Sluice:    ${verdict(stock, shop.books())}`);

  const bareShop = await startShop(stock);
  await sendBuyers(bareShop.urls[0], BUYERS, signal).finally(bareShop.stop);
  console.log(`Without Sluice: ${verdict(stock, bareShop.books())}\n`);
}

async function run({ crowd, room }) {
  const file = room ? ROOM_CONFIG : PLAIN_CONFIG;
  const stock = configuredStock(file);
  const shop = await startShop(stock);
  let gateway;
  try {
    gateway = await startGateway(shop, file, room && roomTerms(crowd));
    const ended = Promise.race([interrupted, gateway.ended]);
    console.log(welcome(stock, shop, gateway));
    console.log(room ? roomHints(gateway) : plainHints(gateway));
    if (crowd) await Promise.race([compare(stock, shop, gateway), ended]);
    else if (room) console.log(`The sale starts in half a minute, and ${COMPANY} others are waiting for it.`);
    else console.log(`To watch a whole sale, run: ${COMMAND} --crowd\nFor a waiting room: ${COMMAND} --room`);
    if (!signal.aborted) console.log('Ctrl-C stops the demo. Each run is a new sale.');
    if (room && !crowd) await Promise.race([sendBuyers(gateway.url, COMPANY, signal), ended]);
    await ended;
  } finally {
    // The shop goes last, since the gateway finishes what is in flight.
    await Promise.resolve(gateway?.stop()).finally(shop.stop);
  }
}

export async function runDemo(options) {
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interruption.abort());
  try {
    await run(options);
  } catch (error) {
    // Ctrl-C cuts requests short, and that is no failure.
    if (signal.aborted) return;
    console.error(error.message);
    process.exitCode = 1;
  }
}
