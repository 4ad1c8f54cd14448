// Each fault resolves when it is over. Faults overlap, so none may assume that the rest is in order.
import { setTimeout as sleep } from 'node:timers/promises';
import { Disk, USUAL_SYNC_MS } from './machine/disk.js';
import { between, chance, oneOf, someOf, wholeBetween } from './machine/random.js';
import { scheduler } from './machine/scheduler.js';
import { trace } from './trace.js';

const MAX_SKEW_MS = 60_000;
const MAX_GATEWAYS = 4;

/** Mostly shorter than the ledger's time limits, and sometimes longer than a hold. */
const someTime = () => (chance(0.7) ? between(20, 1500) : between(1500, 7000));

async function lasting(end, time = someTime()) {
  trace(`for ${Math.round(time)} ms`);
  await sleep(time);
  return end();
}

function chosen(gateways) {
  trace('on', ...gateways.map(({ host }) => host.name));
  return gateways;
}

const anyGateway = ({ fleet }) => chosen([oneOf(fleet.gateways)])[0];

function disturb({ fleet }, service, loses) {
  const time = someTime();
  const directions = someOf(service === 'redis' ? ['request', 'reply', 'published'] : ['request', 'reply']);
  trace(...directions);
  for (const { host } of chosen(someOf(fleet.gateways)))
    host.links[service].disturb({ until: scheduler.now + time, directions, loses });
  return lasting(() => {}, time);
}

function crash({ fleet }, gateway) {
  gateway.kill();
  return lasting(fleet.holdDown(gateway.host));
}

function flush({ redis }) {
  redis.master.data.restore();
  // As when it comes back from a restart without persistence.
  if (chance(0.5)) return lasting(redis.stop(), between(0, 500));
}

async function failOver({ redis }, staying, splitTime) {
  const promote = redis.cutOffReplica();
  await lasting(() => {}, between(0, 2000));
  trace('promotes the replica');
  await lasting(promote(staying.map(({ host }) => host)), splitTime);
}

/** Flushes Redis, and does `harm` to the gateway that begins a recovery, at some point of that recovery. */
async function duringRecovery(round, harm) {
  const leader = round.redis.nextRecoverer();
  await flush(round);
  const process = await Promise.race([leader, sleep(3000)]);
  const gateway = round.fleet.gateways.find((one) => one.process === process);
  await sleep(chance(0.6) ? between(0, 40) : between(0, 3000));
  if (gateway) await harm(chosen([gateway])[0]);
}

export const FAULTS = {
  'late-messages': (round) => disturb(round, 'redis', false),
  'lost-messages': (round) => disturb(round, 'redis', true),

  pause: (round) => lasting(anyGateway(round).process.pause(), chance(0.5) ? someTime() : between(4000, 8000)),
  crash: (round) => crash(round, anyGateway(round)),
  /** The disk is slow at first, so that the cut finds something that is not synced. */
  async 'power-cut'(round) {
    const { host } = anyGateway(round);
    const { disk } = host;
    disk.syncTime = 700;
    await sleep(between(0, 700));
    disk.syncTime = USUAL_SYNC_MS;
    trace('cuts the power of', host.name);
    disk.cutPower();
    const gateway = round.fleet.gatewayOn(host);
    if (gateway) await crash(round, gateway);
  },
  'clean-stop'(round) {
    const gateway = anyGateway(round);
    gateway.stop();
    return lasting(round.fleet.holdDown(gateway.host));
  },
  /** A gateway on a new host takes the place of one that stops cleanly. If that fails, the old one stays too. */
  async 'new-gateway'(round) {
    const { fleet } = round;
    const gateway = anyGateway(round);
    if (fleet.gateways.length < MAX_GATEWAYS) fleet.add();
    const letStart = fleet.holdDown(gateway.host);
    await lasting(() => gateway.stop());
    while (gateway.process.isAlive && (gateway.isStopping || chance(0.9))) await sleep(200);
    if (gateway.hasLeft && fleet.gateways.length > 2) fleet.retire(gateway);
    letStart();
  },
  /** A new gateway gets all buyers, while the others hear little or nothing. Then it dies, and Redis loses everything. */
  async 'unseen-gateway'({ fleet, redis }) {
    if (fleet.gateways.length > MAX_GATEWAYS || fleet.favourite?.process.isAlive) return flush({ redis });
    const until = scheduler.now + between(1000, 8000);
    const directions = chance(0.7) ? ['published'] : ['request', 'reply', 'published'];
    for (const { host } of fleet.gateways) host.links.redis.disturb({ until, directions, loses: true });
    fleet.add();
    const [gateway] = chosen(fleet.gateways.slice(-1));
    fleet.favourite = gateway;
    while (!gateway.hasGranted && scheduler.now < until) await sleep(20);
    await sleep(between(0, 200));
    gateway.kill();
    redis.master.data.restore();
    await Promise.all([lasting(redis.stop(), between(0, 300)), lasting(fleet.holdDown(gateway.host), 8000)]);
  },
  'lost-disks'(round) {
    const replacing = round.fleet.gateways.map((gateway) => {
      gateway.host.disk = new Disk(gateway.host.name);
      return crash(round, gateway);
    });
    return Promise.all([...replacing, chance(0.5) && flush(round)]);
  },
  /** A request's deadline is by the gateway's clock, so that is never set back while a request is under way. */
  async 'clock-skew'(round) {
    const { host } = anyGateway(round);
    const skew = between(-1, 1) * oneOf([500, 5000, MAX_SKEW_MS]);
    while (skew < host.skew && round.fleet.gatewayOn(host)?.isBusy) await sleep(20);
    host.skew = skew;
    trace(`${host.name} is ahead by ${Math.round(skew)} ms`);
  },
  async restock({ plan, fleet, operator }) {
    const restocking = operator.restock(oneOf(plan.sales), wholeBetween(1, 3));
    for (const gateway of fleet.gateways) await sleep(between(0, 500)).then(() => gateway.reload());
    await restocking;
  },

  'redis-restart': ({ redis }) => lasting(redis.stop()),
  flush,
  async 'old-snapshot'({ redis }) {
    const snapshot = redis.master.data.snapshot();
    await lasting(() => trace('goes back to the snapshot'));
    redis.master.data.restore(snapshot);
    await lasting(redis.stop(), between(0, 500));
  },
  'stale-replica': (round) => failOver(round, [], 0),
  'two-masters': (round) => failOver(round, [anyGateway(round)], between(500, 6000)),
  'leader-dies': (round) => duringRecovery(round, (gateway) => crash(round, gateway)),
  'leader-pauses': (round) => duringRecovery(round, ({ process }) => lasting(process.pause(), between(500, 8000))),

  'database-late': (round) => disturb(round, 'database', false),
  'database-lost': (round) => disturb(round, 'database', true),
  'database-down': ({ database }) => lasting(database.stop()),
  'database-read-only': ({ database }) => lasting(database.refuseWrites()),
};
