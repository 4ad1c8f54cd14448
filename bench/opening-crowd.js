// The crowd of an opening: each buyer connects, sends one order, and keeps the connection open, as a browser does.
import { until } from '../test/support/wait.js';
import { requestOf } from './arrivals.js';
import { atRate, connectForAnswers } from './open-loop.js';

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

  await atRate({ rate: buyers / seconds, total: buyers }, (dueAt, index) => {
    delays.push(performance.now() - dueAt);
    const socket = connectForAnswers(port, (answer) => {
      waits.push(performance.now() - dueAt);
      answers.push(answer);
    });
    socket.on('connect', () => socket.write(requests[index]));
    sockets.push(socket.on('error', fail).on('end', fail));
  });
  await until(() => answers.length === buyers || failure);
  // A reset leaves no port in TIME_WAIT, which would slow the next round's connects.
  const leave = () => {
    for (const socket of sockets) socket.resetAndDestroy();
  };
  if (!failure) return { answers, waits, delays, leave };
  leave();
  throw failure;
}
