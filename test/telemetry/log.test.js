import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync, readFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { NODE, SLUICE, writeConfig } from '../support/gateway.js';
import { send } from '../support/http.js';
import { writePlugin } from '../support/plugin.js';
import { freePort, scratchFolder } from '../support/scratch.js';
import { inParallel, until } from '../support/wait.js';

/** Logs `X-Lines` lines of `X-Bytes` each, in the way that `X-How` names, and then refuses the request. */
function chatter(_options, { log }, sdk) {
  const ways = {
    log: (pad) => log.info({ pad }, 'chatter'),
    stderr: (pad) => process.stderr.write(`${JSON.stringify({ pad, msg: 'chatter' })}\n`),
    getter: () => log.info(Object.defineProperty({}, 'bad', { enumerable: true, get: () => null.oops }), 'chatter'),
  };
  return {
    onRequest(request) {
      const header = (name) => request.headers.get(name);
      const pad = 'é'.repeat(Number(header('x-bytes')) / 2);
      for (let line = 0; line < Number(header('x-lines')); line++) ways[header('x-how')](pad);
      // Only an exception in Sluice's own code is fatal.
      if (header('x-crash') === 'true') setImmediate(sdk.foldSku, null);
      return sdk.refusal('shed');
    },
  };
}

/** `sluice start` with the given standard output and error. Its log may be lost, so its ports are chosen here. */
async function start(t, { stdout = 'pipe', stderr = 'pipe', wrap = (command) => command, ...config } = {}) {
  const [listen, admin] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const plugins = [writePlugin(t, 'chatter', chatter)];
  const limits = { loop_lag: 'off' };
  const file = writeConfig(t, { listen, admin: { listen: admin }, limits, plugins, chain: ['chatter'], ...config });
  const [command, ...args] = wrap([...NODE, SLUICE, 'start', '-c', file]);
  const child = spawn(command, args, { stdio: ['pipe', stdout, stderr] });
  const exited = once(child, 'exit').then(([code, signal]) => code ?? signal);
  t.teardown(() => child.kill('SIGKILL'));
  const ask = (address, path, headers) =>
    send(`http://${address}`, path, { headers, signal: AbortSignal.timeout(20_000) });
  const isReady = async () => (await ask(admin, '/readyz').catch(() => {}))?.status === 200;
  await until(async () => child.exitCode !== null || (await isReady()), 60_000);
  const metric = async (name) =>
    Number(new RegExp(`^${name} (.*)`, 'm').exec((await ask(admin, '/metrics')).text)?.[1]);
  return {
    child,
    exited,
    dropped: () => metric('sluice_log_lines_dropped_total'),
    /** Returns the statuses that the requests got. */
    async chatter({ requests = 1, lines = 1, bytes = 200, how = 'log', crash = false } = {}) {
      const headers = { 'x-lines': lines, 'x-bytes': bytes, 'x-how': how, 'x-crash': crash, connection: 'close' };
      return [...new Set(await inParallel(requests, 8, async () => (await ask(listen, '/', headers)).status))];
    },
    stop() {
      child.kill('SIGTERM');
      return exited;
    },
  };
}

/** Parses every finished line, so that a torn one fails the test. */
const parse = (text) => text.split('\n').slice(0, -1).map(JSON.parse);
const count = (lines, message) => lines.filter(({ msg }) => msg === message).length;
const reported = (lines) => lines.reduce((sum, { dropped = 0 }) => sum + dropped, 0);

/** Starts to read a stream, and returns what gives its lines so far. */
function read(stream) {
  let text = '';
  stream.setEncoding('utf8').on('data', (chunk) => {
    text += chunk;
  });
  return () => parse(text);
}

/** Node's own 'pipe' is a socket. This is a real one, which nothing reads until `reader` is called. */
function makePipe(t) {
  const path = join(scratchFolder(t), 'pipe');
  execFileSync('mkfifo', [path]);
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  return { writer: openSync(path, 'w'), reader: () => new Socket({ fd, writable: false }).unref() };
}

const FLOOD = { requests: 40, lines: 100, bytes: 1000 };
const LINUX = { skip: process.platform !== 'linux' && 'needs /dev/full and util-linux' };

t.test('with its log on a full disk, a gateway serves on and counts every line', LINUX, async (t) => {
  const full = openSync('/dev/full', 'w');
  t.teardown(() => closeSync(full));
  const gateway = await start(t, { stdout: full, stderr: full, workers: 2, log: { access: true } });
  const before = await gateway.dropped();
  t.same(await gateway.chatter({ requests: 20, lines: 3 }), [503]);
  await until(async () => (await gateway.dropped()) >= before + 80);
  t.equal(await gateway.dropped(), before + 80, "three lines and the access log's for each request");
  t.equal(await gateway.stop(), 0);
});

t.test('a line that a full file cut short is finished once there is room, and the loss is logged', LINUX, async (t) => {
  const path = join(scratchFolder(t), 'log');
  const gateway = await start(t, { stdout: openSync(path, 'a') });
  const limitFiles = (bytes) => execFileSync('prlimit', ['--pid', gateway.child.pid, `--fsize=${bytes}:`]);
  limitFiles(5000);
  t.same(await gateway.chatter({ lines: 20, bytes: 1000 }), [503]);
  const dropped = await gateway.dropped();
  limitFiles('unlimited');
  const lines = () => parse(readFileSync(path, 'utf8'));
  await until(() => reported(lines()) > 0);
  t.equal(reported(lines()), dropped);
  t.equal(count(lines(), 'chatter') + dropped, 20);
});

for (const kind of ['pipe', 'socket']) {
  t.test(`while a ${kind} is not read, lines are dropped whole, and later the log says how many`, async (t) => {
    const pipe = kind === 'pipe' ? makePipe(t) : undefined;
    const gateway = await start(t, { stdout: pipe?.writer, workers: 3 });
    t.same(await gateway.chatter({ requests: 40, lines: 20, bytes: 6000 }), [503]);
    const dropped = await gateway.dropped();
    t.ok(dropped > 300, 'at most 2MB is kept');
    const lines = read(pipe?.reader() ?? gateway.child.stdout);
    await until(() => reported(lines()) > 0);
    t.equal(reported(lines()), dropped);
    t.equal(count(lines(), 'chatter') + dropped, 800);
    await gateway.chatter();
    await until(() => count(lines(), 'chatter') + dropped === 801);
  });
}

t.test('SIGTERM ends a gateway whose standard output and error are both stalled', async (t) => {
  const gateway = await start(t, { stdout: makePipe(t).writer, stderr: makePipe(t).writer, workers: 2 });
  t.same(await gateway.chatter({ ...FLOOD, how: 'stderr' }), [503]);
  await until(async () => (await gateway.dropped()) > 0);
  t.same(await gateway.chatter(FLOOD), [503]);
  t.equal(await gateway.stop(), 0);
});

t.test('a gateway outlives the readers of its standard output and error', async (t) => {
  const gateway = await start(t, { workers: 2 });
  for (const stream of [gateway.child.stdout, gateway.child.stderr]) await once(stream.destroy(), 'close');
  const before = await gateway.dropped();
  for (const how of ['log', 'stderr']) t.same(await gateway.chatter({ requests: 10, how }), [503]);
  await until(async () => (await gateway.dropped()) === before + 20);
  t.equal(await gateway.stop(), 0);
});

t.test('a terminal that is not read does not hold up the gateway', LINUX, async (t) => {
  const wrap = (command) => ['script', '-qec', `exec ${command.map((word) => `'${word}'`).join(' ')}`, '/dev/null'];
  const pidFile = join(scratchFolder(t), 'pid');
  const recordPid = (command) => ['sh', '-c', `echo $$ > ${pidFile}; exec "$@"`, 'sh', ...command];
  const gateway = await start(t, { wrap: (command) => wrap(recordPid(command)), stdout: makePipe(t).writer });
  const pid = Number(readFileSync(pidFile, 'utf8'));
  t.teardown(() => process.kill(pid, 'SIGKILL'));
  for (const how of ['log', 'stderr']) t.same(await gateway.chatter({ ...FLOOD, how }), [503]);
  t.ok((await gateway.dropped()) > 0);
});

for (const workers of [1, 3]) {
  t.test(`the lines before a fatal error reach a reader that is behind (workers: ${workers})`, async (t) => {
    const gateway = await start(t, { workers });
    const { stdout, stderr } = gateway.child;
    const closed = once(gateway.child, 'close');
    const lines = read(stdout);
    const errors = stderr.toArray();
    await gateway.chatter({ lines: 800, bytes: 1000, crash: true }).catch(() => {});
    await closed;
    t.equal(await gateway.exited, 1);
    t.equal(count(lines(), 'chatter'), 800);
    t.match((await errors).join(''), /reading 'trim'/);
  });
}

t.test('facts that cannot be serialised cost neither the request nor the message', async (t) => {
  const gateway = await start(t);
  const lines = read(gateway.child.stdout);
  t.same(await gateway.chatter({ how: 'getter' }), [503]);
  t.match(await until(() => lines().find(({ msg }) => msg === 'chatter')), { unserializable: true });
});
