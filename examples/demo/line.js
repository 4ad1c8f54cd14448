// Buyers who use the waiting room as an app would.
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { AT_ONCE, headersOf, ORDER } from './crowd.js';

const ROOM = '/.sluice/room/phone';

async function waitAndBuy(pool, number, signal) {
  const headers = { ...headersOf(number), 'content-type': 'application/json' };

  async function post(path, body) {
    const response = await pool.request({ method: 'POST', path, body, headers });
    return { code: response.statusCode, ...(await response.body.json()) };
  }

  for (;;) {
    const { state, ticket, poll_after = 2 } = await post(ROOM);
    if (state === 'sold_out' || state === 'ended') return;
    if (ticket) headers['room-ticket'] = ticket;
    if (state === 'admitted') break;
    await sleep(1000 * poll_after, undefined, { signal });
  }
  if ((await post('/orders', ORDER)).code === 201) await post('/pay');
}

/** Resolves when each has had a turn, or has heard that the sale is over. */
export async function sendLine(url, buyers, signal) {
  const pool = new Pool(url, { connections: AT_ONCE });
  const done = new AbortController();
  const stop = AbortSignal.any([signal, done.signal]);
  setMaxListeners(buyers, stop);
  try {
    await Promise.all(Array.from({ length: buyers }, (_, number) => waitAndBuy(pool, number, stop)));
  } finally {
    done.abort();
    await pool.destroy();
  }
}
