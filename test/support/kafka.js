import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { program } from '../../scripts/programs.js';
import { kafkaRelay } from './kafka-relay.js';
import { freePort } from './scratch.js';
import { until } from './wait.js';

function parseMessage(line) {
  const { key, partition, headers: list = [], payload } = JSON.parse(line);
  const pairs = list.flatMap((name, at) => (at % 2 ? [] : [[name, list[at + 1]]]));
  const { id, type, reply_to: replyTo, ...headers } = Object.fromEntries(pairs);
  return { id, type, key, partition, headers, replyTo, json: JSON.parse(payload) };
}

/**
 * librdkafka's mock cluster on loopback, until the test ends.
 * `tls` is from `makeCertificate`, with a `ca` to demand clients' certificates.
 * `sasl` is `{ mechanism, username, password }`.
 */
export async function startKafka(t, { size = 3, tls, sasl } = {}) {
  const command = program('kcat');
  const kcat = (...args) => {
    const child = spawn(command, args);
    t.teardown(() => child.kill('SIGKILL'));
    return child;
  };
  // A producer that waits for input hosts the cluster.
  const host = kcat('-P', '-b', '127.0.0.1:1', '-X', `test.mock.num.brokers=${size}`, '-t', 'unused');
  let output = '';
  host.stderr.on('data', (chunk) => {
    output = (output + chunk).slice(-4000);
  });
  const [, direct] = await until(() => /replaced with (\S+)\n/.exec(output));
  const ports = new Map();
  for (const address of direct.split(',')) ports.set(Number(address.split(':')[1]), await freePort());

  const kafka = {
    pid: host.pid,
    tls,
    sasl,
    brokers: [...ports.values()].map((port) => `127.0.0.1:${port}`),
    /** Topics that the cluster says it does not have. Older mocks make any topic that is asked for. */
    missingTopics: [],
    /** While this is set, messages are stored, and their acknowledgements are lost. */
    losesAcks: false,
    /** Replaces the port that each broker advertises. */
    advertisedPort: undefined,
    /** Called with the bytes of each Produce request. */
    onProduce: undefined,
    /** Every socket that has been accepted. */
    clients: [],
    /** The requests that `block` holds back. */
    held: undefined,
    /** Makes a topic of four partitions, and returns the options for `kafka:`. */
    async declare(topic) {
      await once(kcat('-L', '-b', direct, '-t', topic, '-X', 'allow.auto.create.topics=true'), 'exit');
      return { brokers: kafka.brokers, topic };
    },

    /** A list that grows by `{ id, type, key, partition, headers, replyTo, json }` for each message of the topic. */
    async read(topic) {
      const messages = [];
      const reader = kcat('-C', '-b', direct, '-t', topic, '-o', 'beginning', '-quJ', '-X', 'fetch.wait.max.ms=50');
      createInterface({ input: reader.stdout }).on('line', (line) => messages.push(parseMessage(line)));
      return messages;
    },
    /** Puts JSON, or a Buffer of one line as it is, on a topic. */
    async send(topic, body, key) {
      const sender = kcat('-P', '-b', direct, '-t', topic, ...(key ? ['-k', key] : []));
      sender.stdin.end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
      const [code] = await once(sender, 'exit');
      if (code !== 0) throw new Error(`kcat ended with ${code}`);
    },
    sendAll: (topic, bodies) => kafka.send(topic, Buffer.from(bodies.map((body) => JSON.stringify(body)).join('\n'))),
    /** The messages that a topic has been given. */
    async count(topic) {
      const ends = [0, 1, 2, 3].flatMap((partition) => ['-t', `${topic}:${partition}:-1`]);
      const offsets = (await text(kcat('-Q', '-b', direct, ...ends).stdout)).match(/(?<=offset )\d+/g);
      return offsets.reduce((sum, offset) => sum + Number(offset), 0);
    },

    /** The brokers keep their connections, and answer nothing. */
    async block() {
      kafka.held ??= [];
    },
    async unblock() {
      for (const forward of kafka.held ?? []) forward();
      kafka.held = undefined;
    },
    start: () => Promise.all(relays.map((relay) => relay.start())),
    /** Cuts every connection and refuses new ones. What was stored stays, as it would on a broker's disk. */
    async kill() {
      for (const relay of relays) relay.stop();
    },
  };
  const relays = [...ports.keys()].map((port) => kafkaRelay(port, ports, kafka));
  t.teardown(kafka.kill);
  await kafka.start();
  return kafka;
}
