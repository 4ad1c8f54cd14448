// Load at a fixed rate. A request's time counts from when it was due, so a stall cannot hide by slowing the sender.
import { once } from 'node:events';
import { createHistogram } from 'node:perf_hooks';
import { inParallel, until } from '../test/support/wait.js';
import { atRate, connectForAnswers } from './open-loop.js';

const BROWSER = [
  'Host: shop.example',
  'User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36',
  'Accept: application/json, text/plain, */*',
  'Accept-Language: en-GB,en;q=0.9',
  'Accept-Encoding: gzip, deflate, br',
  'Referer: https://shop.example/products/42',
].join('\r\n');

/** Milliseconds in which the code is cold and the stock goes. */
const RUSH = 10_000;

/** The text of one buyer's request. With `json`, it is a POST. */
export function requestOf(buyer, path, json) {
  const body = json ? JSON.stringify(json) : '';
  const from = `Cookie: theme=dark; sid=${`${buyer}`.padStart(30, 'b')}\r\nX-Forwarded-For: 100.${64 + ((buyer >> 16) & 63)}.${(buyer >> 8) & 255}.${buyer & 255}`;
  const framing = json ? `Content-Type: application/json\r\nContent-Length: ${body.length}\r\n` : '';
  return `${json ? 'POST' : 'GET'} ${path} HTTP/1.1\r\n${BROWSER}\r\n${from}\r\n${framing}\r\n${body}`;
}

/** Sends `requestAt(index)` for each index below `total`. Every answer must have a Content-Length. Times are in µs. */
export async function arrive(port, { total, rate, connections = 512 }, requestAt) {
  const [latency, afterRush] = [createHistogram(), createHistogram()];
  const statuses = {};
  const idle = [];
  let [answered, began, ended, failure] = [0, 0, 0];

  const lines = await inParallel(connections, 16, async () => {
    const line = {};
    line.socket = connectForAnswers(port, (answer) => {
      const status = answer.slice(9, 12);
      statuses[status] = (statuses[status] ?? 0) + 1;
      const micros = Math.ceil(1000 * (performance.now() - line.dueAt)) || 1;
      latency.record(micros);
      if (line.dueAt > began + RUSH) afterRush.record(micros);
      if (++answered === total) ended = performance.now();
      idle.push(line);
    });
    line.socket.on('error', () => {}).on('close', () => (failure ??= new Error('the gateway closed a connection')));
    await once(line.socket, 'connect');
    idle.push(line);
    return line;
  });

  began = performance.now();
  await atRate({ rate, total, maySend: () => idle.length > 0, hasFailed: () => failure }, (dueAt, index) => {
    const line = idle.shift();
    line.dueAt = dueAt;
    line.socket.write(requestAt(index), 'latin1');
  });
  await until(() => answered === total || failure);
  if (failure) throw failure;
  for (const { socket } of lines) socket.destroy();
  return { statuses, latency, afterRush, seconds: (ended - began) / 1000 };
}

/** One metric's series on a gateway, as `[labels, value]`. */
export async function scrape({ adminUrl }, name) {
  const text = await (await fetch(`${adminUrl}/metrics`)).text();
  return [...text.matchAll(new RegExp(`^${name}\\{(.*)\\} (\\S+)$`, 'gm'))].map(([, labels, value]) => [
    Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, label]) => [key, label])),
    Number(value),
  ]);
}
