import { setTimeout as sleep } from 'node:timers/promises';
import { sluice, spawnGateway } from '../test/support/gateway.js';
import { buy, claimsIn, pay, saleConfig, settle } from '../test/support/sale.js';
import { inParallel, until } from '../test/support/wait.js';
import { startJudgingShop } from './shop.js';

const STOCK = 200;
const GATEWAYS = 3;
const CLIENTS = 12;
/** Few enough that many come back and meet their limit. */
const BUYERS = 400;
const MOST_VISITS = 50_000;
const ROUND_TIME = 120_000;

async function startFleet(t, config) {
  const members = await inParallel(GATEWAYS, GATEWAYS, () => spawnGateway(t, config));
  const alive = () => members.filter(({ child }) => !child.killed);
  return {
    alive,
    pick: (random) => alive()[Math.floor(random() * alive().length)],
    async revive(member) {
      members[members.indexOf(member)] = await spawnGateway(t, member.file);
    },
  };
}

/** One sale on three gateways with one fault in the middle of it, and then an operator who follows the runbook. */
export async function playRound(t, fault, random) {
  const holds = random() < 0.5;
  const gate = random() < 0.5 ? { queue: { rate: '200/s', wait: '1s' } } : {};
  const perUser = holds ? 1 : 2;
  const [store, shop] = await Promise.all([fault.topology(t), startJudgingShop(t, random, holds)]);
  const redis = { ...store.redis, min_replicas: fault.min_replicas ?? 0 };
  const sale = { stock: STOCK, per_user: perUser, hold: '1s' };
  const fleet = await startFleet(
    t,
    saleConfig({ shop, redis, sale, gate, timeout: '2s', on_success: holds ? 'hold' : 'sell' }),
  );

  /** Some click twice, on two gateways. Some never pay. */
  async function visit(user, { quantity, clicks, pays }) {
    const twice = (request) => inParallel(clicks, clicks, () => request(fleet.pick(random)).catch(() => ({})));
    const answers = await twice((gateway) => buy(gateway, user, { quantity }));
    if (holds && pays && answers.some(({ status }) => status === 200)) await twice((gateway) => pay(gateway, user));
  }

  let rushing = true;
  t.teardown(() => {
    rushing = false;
  });
  const crowd = inParallel(CLIENTS, CLIENTS, async () => {
    for (let visits = 0; rushing && visits < MOST_VISITS / CLIENTS; visits++) {
      const habits = { quantity: Math.ceil(random() * perUser), clicks: random() < 0.3 ? 2 : 1, pays: random() < 0.8 };
      await visit(Math.floor(random() * BUYERS), habits);
      await sleep(random() * 100);
    }
  });

  // Some faults come when the last units are going, which is when a lost claim would be sold again.
  const strikeAt = STOCK * (0.1 + 0.8 * random());
  await until(() => shop.unitsSold() >= strikeAt, ROUND_TIME);
  const recoverArguments = (await fault.strike({ store, fleet, random })) ?? [];

  let recoveries = 0;
  const command = (...args) => sluice(['sale', ...args, 'phone', '-c', fleet.pick(random).file]);
  /** The sale as it stands, once every gateway can see it. */
  const whenOpen = () =>
    until(async () => {
      const views = await Promise.all(fleet.alive().map(({ admin }) => admin('/v1/sales/phone')));
      if (views.some(({ json }) => json.frozen) && (await command('recover', ...recoverArguments)).code === 0)
        recoveries++;
      return views.every(({ json }) => json.frozen === false) && views[0].json;
    }, ROUND_TIME);

  await whenOpen();
  await sleep(1000);
  rushing = false;
  await crowd;
  shop.moody = false;

  let doubts = 0;
  let latecomers = 0;
  await until(async () => {
    const { available, held, in_doubt } = await whenOpen();
    const gateway = fleet.pick(random);
    for (const { id } of shop.busy ? [] : ((await claimsIn(gateway, 'in_doubt')) ?? [])) {
      if ((await settle(gateway, id, shop.hasSold(id) ? 'confirm' : 'release')).status === 200) doubts++;
    }
    await inParallel(available, CLIENTS, () => visit(`late-${++latecomers}`, { quantity: 1, clicks: 1, pays: true }));
    return available + held + in_doubt === 0;
  }, ROUND_TIME);

  return {
    oversold: Math.max(0, shop.unitsSold() - STOCK),
    stranded: Math.max(0, STOCK - shop.unitsSold()),
    overLimit: shop.buyersOver(perUser),
    failedAudits: (await command('audit')).code === 0 ? 0 : 1,
    doubled: shop.claimsSoldTwice(),
    queued: gate.queue ? 1 : 0,
    recoveries,
    doubts,
  };
}
