// The crowd of an opening: each buyer connects, sends one order, and keeps the connection open, as a browser does.
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../test/support/wait.js';
import { requestOf } from './arrivals.js';

const buffer = Buffer.alloc(2 ** 16);

/**
 * Sends `buyers` orders, evenly spread over `seconds`, whatever the server does. Times are in milliseconds since a
 * request was due: `waits` until its answer, and `delays` until this process began to send it.
 */
export async function rush(port, { buyers, seconds, sku = '42', firstBuyer = 0 }) {
  const order = { sku, quantity: 1, colour: 'black' };
  const requests = Array.from({ length: buyers }, (_, index) => requestOf(firstBuyer + index, '/orders', order));
  const [sockets, answers, waits, delays] = [[], [], [], []];
  let failure;
  const fail = (error) => (failure ??= error ?? new Error('the server closed a connection'));

  function send(request, dueAt) {
    delays.push(performance.now() - dueAt);
    let answer = '';
    function callback(length) {
      answer += buffer.toString('latin1', 0, length);
      const head = answer.indexOf('\r\n\r\n') + 4;
      if (head < 4 || answer.length < head + Number(/\ncontent-length: (\d+)/i.exec(answer)?.[1])) return;
      waits.push(performance.now() - dueAt);
      answers.push(answer);
    }
    const socket = connect({ port, host: '127.0.0.1', onread: { buffer, callback } }, () => socket.write(request));
    sockets.push(socket.on('error', fail).on('end', fail));
  }

  const began = performance.now();
  const dueAt = (index) => began + (index * seconds * 1000) / buyers;
  while (sockets.length < buyers) {
    const now = performance.now();
    while (sockets.length < buyers && dueAt(sockets.length) <= now)
      send(requests[sockets.length], dueAt(sockets.length));
    await sleep(1);
  }
  await until(() => answers.length === buyers || failure);
  // A reset leaves no port in TIME_WAIT, which would slow the next round's connects.
  const leave = () => {
    for (const socket of sockets) socket.resetAndDestroy();
  };
  if (!failure) return { answers, waits, delays, leave };
  leave();
  throw failure;
}
