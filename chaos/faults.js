import { setTimeout as sleep } from 'node:timers/promises';
import { writePlugin } from '../test/support/plugin.js';
import { buy, pay } from '../test/support/sale.js';
import { startShop } from '../test/support/shop.js';
import { cluster, lossyWire, sentinel, standalone } from '../test/support/topologies.js';
import { inParallel, until } from '../test/support/wait.js';
import { DATABASE_FAULTS } from './database.js';
import { stateDirOf } from './fleet.js';
import { PATIENCE } from './operator.js';
import { awhile, oneOf } from './random.js';

// A fault says which Redis it needs, and `strike` does the harm and brings back what it took down. It may also fix what
// a round otherwise chooses: `mode`, `queued`, `source`, `gateways`, `hold`, `connections` to the shop, and the `latest`
// share of the stock that is sold before the strike. A function draws a fault for each round.
//
// With `needs`, it runs only on `journals` or only on a `database`. With journals, `mayOversell` excuses an oversale,
// and only `forbidsCommands` makes a manual recovery fail the run. With a database, nothing is excused.

const durable = (t) => standalone(t, undefined, ['appendonly yes', 'appendfsync always']);

const replicatedCluster = (t) => cluster(t, undefined, { replicatesIndex: true });

async function behindLossyWire(t) {
  const { master } = await standalone(t);
  const wire = await lossyWire(t, master);
  return { master, wire, redis: { url: wire.url } };
}

async function behindOwnWires(t) {
  const store = await standalone(t);
  return { ...store, newWire: () => lossyWire(t, store.master) };
}

const REDIS_FAULTS = {
  'kill-redis': {
    topology: durable,
    async strike({ store, random }) {
      await store.master.kill();
      await awhile(random, 1500);
      await store.master.start();
    },
  },
  'pause-redis': {
    topology: standalone,
    async strike({ store, random }) {
      store.master.signal('SIGSTOP');
      await awhile(random, 5000);
      store.master.signal('SIGCONT');
    },
  },
  'drop-replies': {
    topology: behindLossyWire,
    async strike({ store, random }) {
      store.wire.losing = true;
      await awhile(random, 4000);
      await store.wire.mend();
    },
  },
  flush: {
    topology: standalone,
    strike: ({ store }) => store.master.call('FLUSHALL'),
  },
  'old-snapshot': {
    topology: standalone,
    async strike({ store, random }) {
      await store.master.call('SAVE');
      await awhile(random, 600);
      await store.master.kill();
      await store.master.start();
    },
  },
};

/** Another timeout replaces the connections to the shop, as well as the routes. */
const reload = (fleet, timeout) => fleet.reload({ upstreams: { shop: { ...fleet.config.upstreams.shop, timeout } } });

const GATEWAY_FAULTS = {
  'kill-gateway': {
    topology: standalone,
    async strike({ fleet, random }) {
      const victim = await fleet.pick();
      await fleet.stop(victim);
      await awhile(random, 500);
      await fleet.start(victim);
    },
  },
  reload: {
    topology: standalone,
    async strike({ fleet, random }) {
      for (const timeout of ['2100ms', '2200ms', '2s']) {
        await reload(fleet, timeout);
        await awhile(random, 200);
      }
    },
  },
  // The file that is refused has more stock, and another shop, whose orders the judge never sees.
  'refused-reload': {
    topology: standalone,
    source: 'file',
    queued: true,
    latest: 0.5,
    async strike({ t, fleet, crowd }) {
      const { routes, sales, upstreams } = fleet.config;
      const failing = writePlugin(t, 'failing', () => ({
        start: () => new Promise((_resolve, reject) => setTimeout(reject, 700, new Error('it cannot start'))),
      }));
      const changes = {
        plugins: [failing],
        upstreams: { shop: { ...upstreams.shop, servers: [(await startShop(t)).url] } },
        sales: { phone: { ...sales.phone, stock: 2 * sales.phone.stock } },
        routes: [...routes.slice(0, -1), { ...routes.at(-1), chain: ['failing'] }],
      };
      // These wait in the queue, where a delivery by the refused file would find them.
      await Promise.all([inParallel(80, 80, crowd.latecomer), fleet.reload(changes, 400)]);
    },
  },
};

const stall = {
  async strike({ fleet, random }) {
    await fleet.suspend([await fleet.pick()], () => awhile(random, 5000));
  },
};

function failover(topology, min_replicas) {
  return {
    topology,
    min_replicas,
    // With journals, asynchronous replication promises nothing, so there the count is reported and not judged.
    mayOversell: min_replicas === 0,
    strike({ store, random, source }) {
      const lagging = random() < 0.75 ? () => awhile(random, 600) : undefined;
      // On a cluster, the index is on a node of its own.
      return store.failOver(lagging, source === 'file' ? 'sale' : oneOf(random, ['sale', 'index']));
    },
  };
}

/** Redis is down while the shop accepts callbacks for orders that were made before, and then `interrupt` runs. */
function duringCallbacks(interrupt) {
  return {
    topology: durable,
    mode: 'callback',
    latest: 0.7,
    async strike(round) {
      await round.store.master.kill();
      await sleep(200 + 400 * round.random());
      await interrupt(round);
      await round.store.master.start();
    },
  };
}

/** Waits until the shop has sold `units` more. */
function untilSold(shop, units) {
  const before = shop.unitsSold();
  return until(() => shop.unitsSold() >= before + units, PATIENCE);
}

/** A replica that lacks the latest sales is promoted, and no gateway that knew of them is left. */
const replacedInFailover = (topology) => ({
  topology,
  needs: 'database',
  latest: 0.6,
  async strike({ store, fleet, shop }) {
    await store.failOver(async () => {
      await untilSold(shop, 30);
      await fleet.discardAll();
    });
    await fleet.refill();
  },
});

/** Steps of a recovery, as Redis is sent them. Its leader is killed just after one of them has run. */
const RECOVERY_STEPS = {
  'with the lease': /"action":"take"/,
  'while it restores claims': /"op":"restore"/,
  'as it reopens the sale': /"op":"(?:reopen|unfreeze)"/,
};

function killLeader(random) {
  const [name, step] = oneOf(random, Object.entries(RECOVERY_STEPS));
  return {
    name,
    topology: behindOwnWires,
    forbidsCommands: true,
    // So that no other sale's recovery is taken for this one's.
    source: 'file',
    async strike({ store, fleet, database }) {
      for (const { wire } of fleet.serving()) wire.losingAfter = step;
      await store.master.call('FLUSHALL');
      const leader = await until(() => fleet.serving().find(({ wire }) => wire.lost > 0), PATIENCE);
      for (const { wire } of fleet.serving()) wire.losingAfter = undefined;
      if (database) return fleet.discard(leader);
      // The next leader needs this one's journal.
      await fleet.stop(leader);
      await fleet.start(leader);
    },
  };
}

/** Draws one of `faults`, and gives it its name. */
function draw(random, faults) {
  const [name, fault] = oneOf(random, Object.entries(faults));
  return { ...fault, name };
}

/** A fault of Redis, and another at about the same time. */
const together = (ofRedis, other) => ({
  ...other,
  topology: ofRedis.topology,
  name: `${ofRedis.name} and ${other.name}`,
  strike: (round) =>
    Promise.all([ofRedis, other].map(({ strike }) => awhile(round.random, 300).then(() => strike(round)))),
});

export const FAULTS = {
  ...GATEWAY_FAULTS,
  ...REDIS_FAULTS,
  'flush-and-kill-gateway': {
    topology: standalone,
    async strike({ store, database, fleet, operator }) {
      const victim = await fleet.pick();
      await Promise.all([fleet.stop(victim), store.master.call('FLUSHALL')]);
      if (!database) operator.journals.push(stateDirOf(victim.file));
    },
  },
  'sentinel-failover': failover(sentinel, 1),
  'cluster-failover': failover(replicatedCluster, 1),
  'sentinel-failover-async': failover(sentinel, 0),
  'cluster-failover-async': failover(replicatedCluster, 0),

  'two-faults': (random) => together(draw(random, REDIS_FAULTS), draw(random, { ...GATEWAY_FAULTS, stall })),

  // Orders that have their units wait for a connection to the shop, and the units are sold again meanwhile.
  'suspend-gateway': {
    topology: standalone,
    mode: 'sell',
    queued: false,
    connections: 4,
    latest: 0.4,
    async strike({ fleet, shop, operator }) {
      const victims = fleet.serving().slice(1);
      // A gateway can be stopped between checking a deadline and writing. Only the shop can refuse that one request.
      shop.staleAllowance = victims.length;
      const before = shop.unitsSold();
      const orders = inParallel(80, 80, (index) => buy(victims[index % 2], `rush-${index}`).catch(() => {}));
      await until(() => shop.unitsSold() >= before + 10, PATIENCE);
      await fleet.suspend(victims, operator.sellOut);
      await orders;
    },
  },

  // Far more holds lapse than one step of the store expires. Those who had the last try to pay as the sale reopens.
  'lapse-and-flush': {
    topology: standalone,
    mode: 'checkout',
    queued: false,
    gateways: 1,
    hold: '100ms',
    latest: 0.1,
    async strike({ store, fleet, crowd, operator }) {
      await crowd.disperse();
      const gateway = await fleet.pick();
      const holders = [];
      await inParallel(1200, 48, async (index) => {
        if ((await buy(gateway, `holder-${index}`)).status === 200) holders.push(`holder-${index}`);
      });
      await operator.sellOut();
      await store.master.call('FLUSHALL');
      await until(() => gateway.metric('sluice_sale_frozen'));
      const isAnswered = async (user) => (await pay(gateway, user)).status !== 503;
      await Promise.all([
        operator.whenOpen(),
        ...holders.slice(-6).map((user) => until(() => isAnswered(user), PATIENCE)),
      ]);
    },
  },

  'gateways-apart': {
    topology: standalone,
    gateways: 1,
    latest: 0.5,
    async strike({ store, fleet, shop }) {
      const first = await fleet.pick();
      await fleet.stop(first, 'SIGTERM');
      const second = await fleet.start();
      await untilSold(shop, 40);
      await fleet.stop(second);
      await store.master.call('FLUSHALL');
      await fleet.start(first);
    },
  },

  'callback-and-reload': duringCallbacks(({ fleet }) => reload(fleet, '2100ms')),
  'callback-and-kill': duringCallbacks(({ fleet }) =>
    Promise.all(fleet.serving().map((gateway) => fleet.stop(gateway).then(() => fleet.start(gateway)))),
  ),

  'shuffled-webhooks': { topology: standalone, mode: 'webhooks', strike() {} },
  'webhooks-and-fault': (random) => ({
    ...draw(random, { ...REDIS_FAULTS, reload: GATEWAY_FAULTS.reload }),
    mode: 'webhooks',
  }),

  'kill-leader': killLeader,
  'scale-in-and-flush': {
    topology: standalone,
    needs: 'journals',
    forbidsCommands: true,
    latest: 0.6,
    async strike({ store, fleet, random }) {
      await fleet.discard(await fleet.pick(), 'SIGTERM');
      await awhile(random, 500);
      await store.master.call('FLUSHALL');
    },
  },

  ...DATABASE_FAULTS,
  'database-and-redis': (random) => together(draw(random, REDIS_FAULTS), draw(random, DATABASE_FAULTS)),
  'lose-disks': {
    topology: standalone,
    needs: 'database',
    latest: 0.5,
    async strike({ store, fleet }) {
      for (const gateway of fleet.serving()) {
        await fleet.discard(gateway);
        await fleet.start();
      }
      await store.master.call('FLUSHALL');
    },
  },
  'callback-and-lose-disks': {
    ...duringCallbacks(({ fleet }) => fleet.discardAll().then(fleet.refill)),
    needs: 'database',
  },
  'replace-all-and-flush': {
    topology: standalone,
    needs: 'database',
    async strike({ store, fleet }) {
      await fleet.discardAll();
      await store.master.call('FLUSHALL');
      await fleet.refill();
    },
  },
  'replace-all-and-old-snapshot': {
    topology: standalone,
    needs: 'database',
    latest: 0.6,
    async strike({ store, fleet, shop }) {
      await store.master.call('SAVE');
      await untilSold(shop, 30);
      await Promise.all([fleet.discardAll(), store.master.kill()]);
      await store.master.start();
      await fleet.refill();
    },
  },
  'replace-all-and-sentinel-failover': replacedInFailover(sentinel),
  'replace-all-and-cluster-failover': replacedInFailover(replicatedCluster),
};
