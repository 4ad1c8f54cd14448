import { setTimeout as sleep } from 'node:timers/promises';
import { atRate, connectForAnswers } from './open-loop.js';

const MAX_CONNECTIONS = 8000;

let buyer = 0;

/**
 * Sends requests from ever new buyers at a steady rate, whether or not the earlier ones have been answered, as a crowd
 * does. Each gives up after `patience`. Returns, for each second, the requests that began in it and their 200s.
 */
export async function arrive(ports, { rate, seconds, patience = 1000 }) {
  const idle = ports.map(() => []);
  const sockets = new Set();
  const log = Array.from({ length: seconds }, () => ({ sent: 0, ok: 0 }));

  function open(index) {
    const line = { second: undefined, timer: undefined };
    const socket = connectForAnswers(ports[index], (answer) => {
      if (answer.startsWith('HTTP/1.1 200')) line.second.ok++;
      clearTimeout(line.timer);
      idle[index].push(line);
    });
    line.socket = socket.on('error', () => {}).on('close', () => sockets.delete(socket));
    sockets.add(socket);
    return line;
  }

  function send(index, second) {
    let line = idle[index].pop();
    while (line?.socket.destroyed) line = idle[index].pop();
    if (!line && sockets.size >= MAX_CONNECTIONS) return;
    line ??= open(index);
    line.second = second;
    line.timer = setTimeout(() => line.socket.resetAndDestroy(), patience);
    line.socket.write(`GET / HTTP/1.1\r\nHost: shop\r\nCookie: sid=buyer-${buyer++}\r\n\r\n`);
    second.sent++;
  }

  await atRate({ rate, total: rate * seconds }, (_dueAt, count) =>
    send(count % ports.length, log[Math.floor(count / rate)]),
  );
  await sleep(patience);
  for (const socket of sockets) socket.destroy();
  return log;
}

export const perSecond = (log, figure) => Math.round(log.reduce((sum, second) => sum + second[figure], 0) / log.length);
