import { delivered, lagOf, ofType, seqsOf, startReceiver, withoutRepeats } from '../../support/events.js';
import { startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { buy, saleConfig } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, until } from '../../support/wait.js';

export default (t, rabbit) => {
  t.test('an event that no queue takes waits, and the log names its type', async (t) => {
    const amqp = await rabbit.declare('events-unbound', { types: ['claim.*'] });
    const messages = await rabbit.read('events-unbound');
    const gateway = await startGateway(t, saleConfig({ shop: await startShop(t), events: { amqp } }));
    const unroutable = () => gateway.metric('sluice_events_sent_total', { sink: 'amqp', result: 'unroutable' });
    await until(unroutable);
    await buy(gateway, 'ann');
    const tries = await unroutable();
    await until(async () => (await unroutable()) > tries);
    t.match(gateway.logged(/RabbitMQ fails; its events wait/), {
      length: 1,
      0: { cause: /no queue is bound for sale.opened; bind one, or leave that type out with "types"/ },
    });
    t.same(messages, []);

    await rabbit.channel.bindQueue('events-unbound', 'events-unbound', 'sale.*');
    await delivered(gateway, 'amqp', messages, 'claim.sold');
    t.same(
      messages.map(({ type, json }) => [type, json.type]),
      ['sale.opened', 'sale.begun', 'claim.claimed', 'claim.sold'].map((type) => [type, type]),
    );
  });

  t.test('a memory alarm in mid-sale delays only the events for RabbitMQ, and loses none', async (t) => {
    const [shop, redis, receiver] = await Promise.all([startShop(t), startRedis(t), startReceiver(t)]);
    const events = { amqp: await rabbit.declare('events-alarm'), webhook: receiver.webhook };
    const messages = await rabbit.read('events-alarm');
    const gateway = await startGateway(t, saleConfig({ shop, redis: redis.url, sale: { stock: 20 }, events }));
    await delivered(gateway, 'amqp', messages, 'sale.opened');
    await rabbit.block();
    try {
      await inParallel(30, 5, (user) => buy(gateway, user));
      await delivered(gateway, 'webhook', receiver.events, 'claim.sold', 20);
      t.ok((await lagOf(gateway, 'amqp')) > 0);
    } finally {
      await rabbit.unblock();
    }
    await delivered(gateway, 'amqp', messages, 'claim.sold', 20);
    await until(() => withoutRepeats(messages).length === receiver.events.length);
    t.same(seqsOf(messages), seqsOf(receiver.events));
    t.same(ofType(messages, 'claim.sold').length, shop.seen.length);
  });
};
