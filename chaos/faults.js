import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { cluster, lossyWire, sentinel, standalone } from '../test/support/topologies.js';

// A fault says which Redis it needs, and `strike` does the harm and brings back what it took down.
// It may return more arguments for `sluice sale recover`.

const durable = (t) => standalone(t, undefined, ['appendonly yes', 'appendfsync always']);

async function behindLossyWire(t) {
  const { master } = await standalone(t);
  const wire = await lossyWire(t, master);
  return { master, wire, redis: { url: wire.url } };
}

const awhile = (random, most) => sleep(most * (0.1 + 0.9 * random()));

function failover(topology, min_replicas) {
  return {
    topology,
    min_replicas,
    // Asynchronous replication promises nothing, so there the count is reported and not judged.
    mayOversell: min_replicas === 0,
    strike: ({ store, random }) => store.failOver(random() < 0.75 ? () => awhile(random, 600) : undefined),
  };
}

export const FAULTS = {
  'kill-gateway': {
    topology: standalone,
    async strike({ fleet, random }) {
      const victim = fleet.pick(random);
      await victim.kill();
      await awhile(random, 500);
      await fleet.revive(victim);
    },
  },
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
    async strike({ store }) {
      await store.master.call('FLUSHALL');
    },
  },
  'flush-and-kill-gateway': {
    topology: standalone,
    async strike({ store, fleet, random }) {
      const victim = fleet.pick(random);
      await Promise.all([victim.kill(), store.master.call('FLUSHALL')]);
      return ['--journal', join(dirname(victim.file), '.sluice')];
    },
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
  'sentinel-failover': failover(sentinel, 1),
  'cluster-failover': failover(cluster, 1),
  'sentinel-failover-async': failover(sentinel, 0),
  'cluster-failover-async': failover(cluster, 0),
};
