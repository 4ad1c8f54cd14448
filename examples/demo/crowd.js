import { Pool } from 'undici';
import { PRODUCT_PATH, SKU } from './shop.js';

export const BUYERS = 3000;

/** Both ends of a connection may be in this process, and must fit a limit of 1024 open files. */
export const AT_ONCE = 150;

export const ORDER = JSON.stringify({ sku: SKU, quantity: 1 });

/** One in fifty is a script, and one in five clicks twice. */
function clicksOf(number) {
  if (number % 50 === 49) return 20;
  return number % 5 === 4 ? 2 : 1;
}

/** From 198.18.0.0/15, which is set aside for benchmarks. */
const addressOf = (number) => `198.18.${number >> 8}.${number & 255}`;

export const headersOf = (number) => ({ cookie: `sid=buyer-${number}`, 'x-forwarded-for': addressOf(number) });

async function visit(pool, number) {
  const headers = headersOf(number);

  async function send(method, path, body) {
    const type = body && { 'content-type': 'application/json' };
    const response = await pool.request({ method, path, body, headers: { ...headers, ...type } });
    await response.body.dump();
    return response.statusCode;
  }

  await send('GET', PRODUCT_PATH);
  const clicks = Array.from({ length: clicksOf(number) }, () => send('POST', '/orders', ORDER));
  for (const status of await Promise.all(clicks)) {
    if (status === 201) await send('POST', '/pay');
  }
}

/** Every buyer views the page and tries to buy, and the winners pay. It is the same crowd each time. */
export async function sendCrowd(url, signal) {
  const pool = new Pool(url, { connections: AT_ONCE });
  let next = 0;
  async function lane() {
    while (next < BUYERS) {
      signal.throwIfAborted();
      await visit(pool, next++);
    }
  }
  try {
    await Promise.all(Array.from({ length: AT_ONCE }, lane));
  } finally {
    await pool.destroy();
  }
}
