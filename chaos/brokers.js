// Sells through a broker that fails in mid-sale, and judges by what its consumers got. See docs/brokers.md.
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { memoryOf } from '../bench/process.js';
import { startKafka, startRabbit } from '../test/support/brokers.js';
import { spawnGateway } from '../test/support/gateway.js';
import { startRedis } from '../test/support/redis.js';
import { buy, claimsIn, saleConfig } from '../test/support/sale.js';
import { inScope, whole } from '../test/support/script.js';
import { startShop } from '../test/support/shop.js';
import { inParallel, tally, until } from '../test/support/wait.js';

const BROKERS = {
  amqp: { start: startRabbit, replyKey: 'reply_queue' },
  kafka: { start: startKafka, replyKey: 'reply_topic' },
};

/** Each begins with one gateway, adds a second, and resolves when nothing more stands in the way of publishing. */
const FAULTS = {
  async 'kill-broker'({ broker, addGateway }) {
    await addGateway();
    await broker.kill();
    await sleep(options.outage * 1000);
    await broker.start();
  },
  async 'block-broker'({ broker, addGateway }) {
    await addGateway();
    await broker.block();
    await sleep(options.outage * 1000);
    await broker.unblock();
  },
  /** The broker holds back its confirms for a moment, so that the gateway dies with its lease and with work in hand. */
  async 'kill-gateway'({ broker, addGateway, serving }) {
    await broker.block();
    await Promise.all([addGateway(), sleep(1000)]);
    await serving.shift().kill();
    await broker.unblock();
  },
};

const options = new Command('node chaos/brokers.js')
  .option('--rate <count>', 'buyers a second', whole, 300)
  .option('--outage <seconds>', 'for which the broker is dead or blocked', whole, 40)
  .addOption(new Option('--broker <names...>').choices(Object.keys(BROKERS)).default(Object.keys(BROKERS)))
  .addOption(new Option('--fault <kinds...>').choices(Object.keys(FAULTS)).default(Object.keys(FAULTS)))
  .parse()
  .opts();

const CLIENTS = 16;
/** The sale runs for this long before the fault. */
const LEAD_MS = 3000;
/** Stock for so many seconds besides the outage, in which a broker or a gateway starts. */
const SPARE_SECONDS = 25;
const REPORT_TIMEOUT_SECONDS = options.outage + 30;
const PATIENCE_MS = (REPORT_TIMEOUT_SECONDS + 120) * 1000;
/** A takeover has a time limit. After an outage, the time to catch up grows with the backlog. */
const limitsOf = (fault) => ({
  'peak MB': 400,
  ...(fault === 'kill-gateway' && { 'events catch up s': 15, 'orders catch up s': 15 }),
});
const FAILURES = ['lost events', 'out of order', 'oversold', 'orders twice', 'stranded', 'unrecorded'];

/** New buyers keep coming until one is told that the stock has gone. Resolves with the claims that were accepted. */
async function rush(serving, signal) {
  const [accepted, began] = [[], performance.now()];
  let [buyers, isSoldOut] = [0, false];
  await inParallel(CLIENTS, CLIENTS, async () => {
    while (!isSoldOut && !signal.aborted) {
      const buyer = buyers++;
      await sleep(Math.max(0, began + (1000 * buyer) / options.rate - performance.now()));
      const { status, claim, result } = await buy(serving[buyer % serving.length], buyer).catch(() => ({}));
      if (status === 202) accepted.push(claim);
      isSoldOut ||= result === 'sold_out' || result === 'all_held';
    }
  });
  return accepted;
}

/** The back end: it takes every order, and says so on the reply queue. */
async function answerOrders(broker, orders, signal) {
  for (let answered = 0; !signal.aborted; await sleep(100)) {
    const reports = orders.slice(answered).map(({ id }) => ({ id, result: 'success' }));
    if (reports.length > 0)
      answered += await broker.sendAll('reports', reports).then(
        () => reports.length,
        () => 0,
      );
  }
}

/** Seconds from `time` until a message arrives that was made after it. */
async function catchUpTime(messages, field, time) {
  const isNew = ({ json }) => Date.parse(json[field]) > time;
  await until(() => messages.slice(-1000).some(isNew), PATIENCE_MS);
  return Number(((Date.now() - time) / 1000).toFixed(1));
}

function judgeEvents(events, lastSeq) {
  const [seen, newestOfClaim] = [new Set(), new Map()];
  let outOfOrder = 0;
  for (const { json } of events) {
    const { seq, claim } = json.data;
    if (seen.has(seq)) continue;
    seen.add(seq);
    if (claim && newestOfClaim.get(claim.id) > seq) outOfOrder++;
    if (claim) newestOfClaim.set(claim.id, seq);
  }
  const lost = Array.from({ length: lastSeq }, (_, index) => index + 1).filter((seq) => !seen.has(seq)).length;
  return {
    events: lastSeq,
    'lost events': lost,
    'events twice': events.length - seen.size,
    'out of order': outOfOrder,
  };
}

function judgeOrders(orders, { stock, sale, accepted, doubts }) {
  const taken = new Set(orders.map(({ id }) => id));
  // RabbitMQ marks what it gives a consumer again after a crash. That is not the gateway's doing.
  const copies = tally(orders.filter(({ redelivered }) => !redelivered).map(({ id }) => id));
  return {
    sold: sale.sold,
    'in doubt': sale.in_doubt,
    oversold: Math.max(0, taken.size - stock),
    'orders twice': Object.values(copies).filter((count) => count > 1).length,
    stranded: accepted.filter((id) => !taken.has(id) && !doubts.has(id)).length + sale.held,
    unrecorded: Math.abs(taken.size - sale.sold),
  };
}

async function playTrial(scope, kind, fault) {
  const [broker, redis, shop] = await Promise.all([BROKERS[kind].start(scope), startRedis(scope), startShop(scope)]);
  const stock = options.rate * (SPARE_SECONDS + (fault === 'kill-gateway' ? 0 : options.outage));
  await broker.declare('reports');
  const to = { [kind]: { ...(await broker.declare('orders')), [BROKERS[kind].replyKey]: 'reports' } };
  const config = saleConfig({
    ...{ shop, redis: redis.url, sale: { stock }, events: { [kind]: await broker.declare('events') } },
    gate: { queue: { to, report_timeout: `${REPORT_TIMEOUT_SECONDS}s`, backlog: stock } },
  });
  const [events, orders] = [await broker.read('events'), await broker.read('orders')];
  const serving = [];
  const addGateway = async () => serving.push(await spawnGateway(scope, config));
  await addGateway();

  const ending = new AbortController();
  scope.teardown(() => ending.abort());
  void answerOrders(broker, orders, ending.signal);
  const rushing = rush(serving, ending.signal);
  await Promise.all([sleep(LEAD_MS), until(() => events.length > 0 && orders.length > 0)]);
  await FAULTS[fault]({ broker, addGateway, serving });
  const mended = Date.now();
  const [eventsCatchUp, ordersCatchUp] = await Promise.all([
    catchUpTime(events, 'timestamp', mended),
    catchUpTime(orders, 'accepted_at', mended),
  ]);

  const accepted = await rushing;
  const [gateway] = serving;
  const readSale = async () => (await gateway.admin('/v1/sales/phone')).json;
  // What has not settled by then is counted below.
  const settle = (check) => until(check, PATIENCE_MS).catch(() => {});
  await settle(async () => (await readSale()).held === 0);
  const [[lastId]] = await redis.call('XREVRANGE', 'sluice:{phone}:events', '+', '-', 'COUNT', 1);
  const lastSeq = Number.parseInt(lastId, 10);
  await settle(() => judgeEvents(events, lastSeq)['lost events'] === 0);
  const doubts = new Set((await claimsIn(gateway, 'in_doubt')).map(({ id }) => id));
  return {
    ...judgeEvents(events, lastSeq),
    ...judgeOrders(orders, { stock, sale: await readSale(), accepted, doubts }),
    'events catch up s': eventsCatchUp,
    'orders catch up s': ordersCatchUp,
    'peak MB': Math.round(Math.max(...serving.map(({ child }) => memoryOf(child.pid).peak))),
  };
}

const [table, broken] = [{}, []];
for (const kind of options.broker) {
  for (const fault of options.fault) {
    const name = `${kind}, ${fault}`;
    const counts = await inScope((scope) => playTrial(scope, kind, fault)).catch((error) => console.error(name, error));
    console.error(`${name}: ${JSON.stringify(counts)}`);
    table[name] = counts;
    const isOver = (column) => counts[column] > (limitsOf(fault)[column] ?? 0);
    const columns = counts ? [...FAILURES, ...Object.keys(limitsOf(fault))].filter(isOver) : ['unfinished'];
    if (columns.length > 0) broken.push(`${name} (${columns.join(', ')})`);
  }
}
console.table(table);
console.log(broken.length > 0 ? `Broken under: ${broken.join('; ')}` : 'Every promise held.');
process.exit(broken.length > 0 ? 1 : 0);
