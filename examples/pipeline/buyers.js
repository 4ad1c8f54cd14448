// What an app does: it posts an order, and polls for the answer.
import { setTimeout as sleep } from 'node:timers/promises';

/** Resolves with the final answer's status, and its body or its reason. */
export async function buy(gateway, customer, order, signal) {
  const headers = { 'X-Customer': customer, 'Content-Type': 'application/json' };
  let answer = await fetch(`${gateway}/orders`, { method: 'POST', headers, body: JSON.stringify(order), signal });
  while (answer.status === 202) {
    const { location } = await answer.json();
    await sleep(1000 * answer.headers.get('Retry-After'), undefined, { signal });
    answer = await fetch(`${gateway}${location}`, { headers, signal });
  }
  const body = await answer.text();
  return { status: answer.status, text: answer.headers.get('Sluice-Reason') ?? body };
}
