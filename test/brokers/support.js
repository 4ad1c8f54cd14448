import { readSource } from '../../dist/src/config/source.js';
import { amqpKeys, definePlugin, kafkaKeys, reply, z } from '../../dist/src/sdk/index.js';
import { Worker } from '../../dist/src/server/worker.js';
import { startTestGateway } from '../../dist/src/testing/index.js';
import { writeConfig } from '../support/gateway.js';

const schema = z.strictObject({
  amqp: z.strictObject(amqpKeys()).optional(),
  kafka: z.strictObject(kafkaKeys()).optional(),
  from: z.string().optional(),
  label: z.string().optional(),
});

/** A plugin that publishes the messages of each request's body, and gives `handler` what it consumes. */
const relayPlugin = (handler) =>
  definePlugin({
    name: 'relay',
    schema,
    create({ from, label, ...target }, host) {
      const publisher = host.brokers.publisher(target, Object.keys(target));
      const consumer = from && host.brokers.consumer(target, from, ['from']);
      if (consumer) host.background((signal) => consumer.run((message) => handler(message, label), signal));
      host.fields.collectBody();
      return {
        async onRequest(request) {
          if (request.method === 'GET') return reply({ status: 200, json: await publisher.ready() });
          const { messages, timeout } = JSON.parse(request.body);
          return reply({ status: 200, json: await publisher.publish(messages, { timeout }) });
        },
      };
    },
  });

/** A gateway whose `publish` resolves with the results. */
export async function startRelay(t, options, { handler, clock } = {}) {
  const config = { limits: { body_size: '16MB' } };
  const gateway = await startTestGateway({ plugin: relayPlugin(handler), options, config, clock });
  t.teardown(gateway.stop);
  const publish = async (messages, timeout) =>
    (await gateway.fetch('/', { method: 'POST', body: JSON.stringify({ messages, timeout }) })).json();
  return {
    ...gateway,
    publish,
    isReady: async () => (await gateway.fetch('/')).json(),
    outcomes: async (...args) => (await publish(...args)).map(({ outcome }) => outcome),
    causes: (pattern) => gateway.logs.filter(({ msg }) => pattern.test(msg)).map(({ cause }) => cause),
  };
}

export const message = (id, more) => ({ id, type: 'test', key: 'key', body: JSON.stringify({ id }), ...more });

/** What `sluice check --connect` finds for the plugin's options, as `ok|failed KEY: message`. */
export async function inspect(t, options) {
  const source = readSource(writeConfig(t, { chain: [{ relay: options }] }), {});
  const { live } = await Worker.build(source, { plugins: [relayPlugin()] });
  const findings = await live.brokers.inspect();
  return findings.map(({ ok, path, message }) => `${ok ? 'ok' : 'failed'} ${path.at(-1)}: ${message}`).join('\n');
}
