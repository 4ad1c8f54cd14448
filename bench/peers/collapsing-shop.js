// A shop that does less the more it is asked. Ten cores share the requests in hand, and each request is 50 ms of work.
// Every request beyond ten adds 1% to the work of all, as locks and swapping do. It never notices that a client has left.
import { createServer } from 'node:http';

const CORES = 10;
const WORK = 50;

const jobs = [];
/** Milliseconds of work that a request would have had, had it been here from the start. */
let progress = 0;
let last = performance.now();

function advance() {
  const now = performance.now();
  while (jobs.length > 0) {
    const speed = Math.min(1, CORES / jobs.length) / (1 + Math.max(0, jobs.length - CORES) / 100);
    const time = Math.min(now - last, (jobs[0].doneAt - progress) / speed);
    progress += time * speed;
    last += time;
    if (progress < jobs[0].doneAt - 1e-6) break;
    jobs.shift().response.end('ok');
  }
  last = now;
}

setInterval(advance, 1);
createServer({ keepAliveTimeout: 60_000 }, (_request, response) => {
  advance();
  jobs.push({ response, doneAt: progress + WORK });
}).listen({ port: Number(process.argv[2]), host: '127.0.0.1', backlog: 4096 });
