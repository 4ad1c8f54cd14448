import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { connect } from 'amqplib';
import { program } from '../../scripts/programs.js';
import { freePort, scratchFolder } from './scratch.js';
import { until } from './wait.js';

const [USER, PASSWORD] = ['sluice', 'test-password'];
const BOOT_TIMEOUT_MS = 120_000;

/** One scheduler of each kind, none of which spins while it waits, and nothing that listens beyond loopback. */
const ERLANG_FLAGS = [
  '+S 1:1 +SDcpu 1:1 +SDio 2 +sbwt none +sbwtdcpu none +sbwtdio none',
  '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}',
].join(' ');

const isRunning = (child) => child.exitCode === null && child.signalCode === null;

async function end(child) {
  if (isRunning(child)) await Promise.all([once(child, 'exit'), child.kill('SIGKILL')]);
}

function writeSettings(folder, { port, tlsPort, tls }) {
  const settings = {
    'listeners.tcp.1': `127.0.0.1:${port}`,
    default_user: USER,
    default_pass: PASSWORD,
    'log.console': true,
    'log.console.level': 'warning',
    'log.file': false,
    'disk_free_limit.absolute': '1MB',
    ...(tls && {
      'listeners.ssl.1': `127.0.0.1:${tlsPort}`,
      'ssl_options.certfile': tls.cert,
      'ssl_options.keyfile': tls.key,
    }),
  };
  const lines = Object.entries(settings).map(([key, value]) => `${key} = ${value}\n`);
  writeFileSync(join(folder, 'rabbitmq.conf'), lines.join(''));
  writeFileSync(join(folder, 'enabled_plugins'), '[].');
}

/**
 * A real RabbitMQ on loopback, until the test ends. It takes several seconds of CPU to start, so share one.
 * With `tls`, from `makeCertificate`, it also listens at `tlsUrl`.
 */
export async function startRabbit(t, { tls } = {}) {
  const server = program('rabbitmq-server');
  const folder = scratchFolder(t);
  const [port, tlsPort, nodePort, epmdPort] = await Promise.all(Array.from({ length: 4 }, freePort));
  writeSettings(folder, { port, tlsPort, tls });
  const env = {
    PATH: isAbsolute(server) ? `${dirname(server)}:${process.env.PATH}` : process.env.PATH,
    HOME: folder,
    LANG: 'C.UTF-8',
    ERL_FLAGS: ERLANG_FLAGS,
    ERL_EPMD_PORT: epmdPort,
    ERL_CRASH_DUMP_SECONDS: 0,
    // The server is then this process's own child, and reads Erlang from its input. It stops when that input ends.
    RABBITMQ_ALLOW_INPUT: 'true',
    RABBITMQ_SERVER_ERL_ARGS: '+P 32768',
    RABBITMQ_NODENAME: 'rabbit@localhost',
    RABBITMQ_DIST_PORT: nodePort,
    RABBITMQ_CONF_ENV_FILE: join(folder, 'none'),
    RABBITMQ_ADVANCED_CONFIG_FILE: join(folder, 'none.config'),
    RABBITMQ_CONFIG_FILE: join(folder, 'rabbitmq.conf'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, 'enabled_plugins'),
    RABBITMQ_MNESIA_BASE: join(folder, 'data'),
    RABBITMQ_LOG_BASE: folder,
  };
  // Left to itself, Erlang would start its port mapper as a daemon that outlives the test.
  const epmd = [join(dirname(server), 'epmd')].find(existsSync) ?? 'epmd';
  const portMapper = spawn(epmd, ['-address', '127.0.0.1'], { env, stdio: 'ignore' });
  t.teardown(() => end(portMapper));

  let child;
  let output = '';
  let channel;
  let evaluations = 0;
  /** They are set up again after a restart. */
  const readers = [];

  async function read({ queue, messages }) {
    await channel.consume(queue, (message) => {
      if (!message) return;
      const { routingKey: type, redelivered } = message.fields;
      const { properties, content } = message;
      const { messageId: id, headers, replyTo } = properties;
      messages.push({ id, type, headers, replyTo, properties, redelivered, json: JSON.parse(content) });
      channel.ack(message);
    });
  }

  /** Asking for the alarms waits until every connection has been told. */
  const setWatermark = (share) =>
    rabbit.evaluate(`vm_memory_monitor:set_vm_memory_high_watermark(${share}), rabbit_alarm:get_alarms()`);

  const rabbit = {
    port,
    url: `amqp://${USER}:${PASSWORD}@127.0.0.1:${port}`,
    tlsUrl: tls && `amqps://${USER}:${PASSWORD}@localhost:${tlsPort}`,
    /** The test's own amqplib channel, with confirms. */
    get channel() {
      return channel;
    },
    get pid() {
      return child.pid;
    },

    /** Runs an Erlang expression in the server, as `rabbitmqctl eval` would after seconds of starting up. */
    async evaluate(expression) {
      const mark = `done_${++evaluations}`;
      child.stdin.write(`${expression}, list_to_atom("${mark}" ++ "_ok").\n`);
      await until(() => output.includes(`${mark}_ok`)).catch(() => Promise.reject(new Error(output)));
    },
    /** Raises the memory alarm. RabbitMQ then stops reading from each connection that publishes. */
    block: () => setWatermark('0.000001'),
    unblock: () => setWatermark('0.4'),

    /** Declares a topic exchange and a queue, both durable and called `name`. Returns the options for `amqp:`. */
    async declare(name, { types = ['#'], queue = {} } = {}) {
      await channel.assertExchange(name, 'topic');
      await channel.assertQueue(name, queue);
      for (const type of types) await channel.bindQueue(name, name, type);
      return { url: rabbit.url, exchange: name };
    },
    /** A list that grows by `{ id, type, headers, replyTo, properties, redelivered, json }` for each message of the queue. */
    async read(queue) {
      readers.push({ queue, messages: [] });
      const reader = readers.at(-1);
      await read(reader);
      return reader.messages;
    },
    /** Puts JSON, or a Buffer as it is, on a queue. `key` is its correlation id. */
    async send(queue, body, key) {
      const content = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body));
      await promisify(channel.sendToQueue).call(channel, queue, content, { persistent: true, correlationId: key });
    },
    sendAll: (queue, bodies) => Promise.all(bodies.map((body) => rabbit.send(queue, body))),
    /** The messages that wait in a queue. */
    count: async (queue) => (await channel.checkQueue(queue)).messageCount,

    async start() {
      child = spawn(server, [], { env, cwd: folder });
      child.stdin.on('error', () => {});
      for (const stream of [child.stdout, child.stderr]) {
        stream.on('data', (chunk) => {
          output = (output + chunk).slice(-4000);
        });
      }
      const connection = await until(() => !isRunning(child) || connect(rabbit.url).catch(() => {}), BOOT_TIMEOUT_MS);
      if (!isRunning(child)) throw new Error(`RabbitMQ did not start: ${output}`);
      channel = await connection.on('error', () => {}).createConfirmChannel();
      for (const reader of readers) await read(reader);
    },
    /** As a crash would. */
    kill: () => end(child),
  };
  t.teardown(rabbit.kill);
  await rabbit.start();
  return rabbit;
}
