import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { startRedis } from './redis.js';
import { freePort } from './scratch.js';
import { listen } from './shop.js';
import { makeCertificate } from './tls.js';
import { inParallel, until } from './wait.js';

// Each topology returns `redis`, the gateways' setting, and `master`, the server that has the sale `phone`.
// Those with a replica also have `replica` and `failOver`.

const REPLICATION = ['repl-diskless-sync-delay 0'];

/** Lines for the servers, options for the test's own connections, and settings for the gateways. */
const OPEN = { config: [], client: {}, settings: {}, scheme: 'redis' };

/** TLS only, a password on the default user, and for the gateways an ACL user who has one prefix and no CONFIG. */
export function secured(t) {
  const { cert, key } = makeCertificate(t);
  const tls = ['port 0', 'tls-port PORT', `tls-cert-file ${cert}`, `tls-key-file ${key}`, `tls-ca-cert-file ${cert}`];
  return {
    config: [...tls, 'tls-auth-clients no', 'tls-replication yes', 'tls-cluster yes', 'requirepass root'],
    dataConfig: ['masterauth root', 'user gate on >p@ss ~shop:* &shop:* +@all -@dangerous +info'],
    sentinelConfig: ['sentinel auth-pass sale root'],
    client: { password: 'root', tls: { ca: readFileSync(cert) } },
    settings: { username: 'gate', password: 'p@ss', tls: { ca: cert }, prefix: 'shop:' },
    scheme: 'rediss',
  };
}

const startNode = (t, { config, dataConfig = [], client }, more = []) =>
  startRedis(t, { config: [...config, ...dataConfig, ...REPLICATION, ...more], client });

const isMaster = async (server) => (await server.call('ROLE'))[0] === 'master';
const isInStep = async (replica) => /master_link_status:up/.test(await replica.call('INFO', 'replication'));

/** A replica counts for WAIT only once it has acknowledged something. */
const acknowledges = (master) => until(async () => (await master.call('WAIT', 1, 100)) === 1);

export async function standalone(t, access = OPEN, more = []) {
  const master = await startNode(t, access, more);
  return { master, redis: { url: `${access.scheme}://127.0.0.1:${master.port}`, ...access.settings } };
}

/** With `lagging`, the replica first stops following while that runs, so that what the master takes meanwhile is lost. */
async function crashMaster(master, replica, lagging) {
  if (lagging) {
    replica.signal('SIGSTOP');
    await master.call('CLIENT', 'KILL', 'TYPE', 'replica');
    await lagging();
  }
  await master.kill();
  replica.signal('SIGCONT');
  await until(() => isMaster(replica), 90_000);
}

export async function sentinel(t, access = OPEN) {
  const master = await startNode(t, access);
  const replica = await startNode(t, access, [`replicaof 127.0.0.1 ${master.port}`]);
  await until(() => isInStep(replica));
  const watch = [
    `monitor sale 127.0.0.1 ${master.port} 1`,
    'down-after-milliseconds sale 1500',
    'failover-timeout sale 3000',
  ];
  const config = [...access.config, ...watch.map((line) => `sentinel ${line}`), ...(access.sentinelConfig ?? [])];
  const watcher = await startRedis(t, { config, args: ['--sentinel'], client: access.client });
  await until(async () => /master-link-status,ok/.test(await watcher.call('SENTINEL', 'REPLICAS', 'sale')));
  await acknowledges(master);
  const login = access.client.password ? `:${access.client.password}@` : '';
  return {
    master,
    replica,
    redis: { sentinels: [`${access.scheme}://${login}127.0.0.1:${watcher.port}`], name: 'sale', ...access.settings },
    async failOver(lagging) {
      await crashMaster(master, replica, lagging);
      await master.start('--replicaof', '127.0.0.1', replica.port);
    },
  };
}

export async function cluster(t, access = OPEN, { replicatesIndex = false } = {}) {
  const buses = await inParallel(replicatesIndex ? 5 : 4, 1, () => freePort());
  const member = ['cluster-enabled yes', 'cluster-node-timeout 1500', 'cluster-replica-validity-factor 0'];
  const nodes = await Promise.all(buses.map((bus) => startNode(t, access, [...member, `cluster-port ${bus}`])));
  const [master, second, third, replica, indexReplica] = nodes;
  // The sale's node gets the third of the slots that has the sale in it.
  const thirds = [
    [0, 5460],
    [5461, 10922],
    [10923, 16383],
  ];
  const slot = await master.call('CLUSTER', 'KEYSLOT', '{phone}');
  thirds.unshift(
    ...thirds.splice(
      thirds.findIndex(([, last]) => slot <= last),
      1,
    ),
  );
  for (const [index, node] of [master, second, third].entries()) {
    await node.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    await node.call('CLUSTER', 'ADDSLOTSRANGE', ...thirds[index]);
  }
  for (const [index, node] of nodes.entries()) {
    for (const other of nodes.slice(index + 1))
      await other.call('CLUSTER', 'MEET', '127.0.0.1', node.port, buses[index]);
  }
  const indexSlot = await master.call('CLUSTER', 'KEYSLOT', '{:index}');
  const indexMaster = nodes[thirds.findIndex(([first, last]) => first <= indexSlot && indexSlot <= last)];
  const pairs = { sale: [master, replica], ...(replicatesIndex && { index: [indexMaster, indexReplica] }) };
  for (const [leader, follower] of Object.values(pairs)) {
    const id = await leader.call('CLUSTER', 'MYID');
    await until(() => follower.call('CLUSTER', 'REPLICATE', id).catch(() => false));
  }
  for (const node of nodes) {
    await until(async () => /cluster_state:ok/.test(await node.call('CLUSTER', 'INFO')));
    await until(async () => (await node.call('CLUSTER', 'NODES')).match(/slave/g)?.length === nodes.length - 3);
  }
  for (const [leader, follower] of Object.values(pairs)) {
    await until(() => isInStep(follower));
    await acknowledges(leader);
  }
  return {
    master,
    replica,
    /** The masters that do not have the sale. */
    others: [second, third],
    redis: { cluster: nodes.map(({ port }) => `${access.scheme}://127.0.0.1:${port}`), ...access.settings },
    async failOver(lagging, of = 'sale') {
      await crashMaster(...pairs[of], lagging);
      await pairs[of][0].start();
    },
  };
}

/** Moves a key's slot between two masters of a cluster, in the steps that it returns. */
export async function slotMigration(key, from, to, bystanders = []) {
  const slot = await from.call('CLUSTER', 'KEYSLOT', key);
  const [fromId, toId] = [await from.call('CLUSTER', 'MYID'), await to.call('CLUSTER', 'MYID')];
  return {
    async begin() {
      await to.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId);
      await from.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId);
    },
    async moveKeys() {
      const keys = await from.call('CLUSTER', 'GETKEYSINSLOT', slot, 1000);
      if (keys.length > 0) await from.call('MIGRATE', '127.0.0.1', to.port, '', 0, 5000, 'KEYS', ...keys);
    },
    cancel: () => Promise.all([from, to].map((node) => node.call('CLUSTER', 'SETSLOT', slot, 'STABLE'))),
    async finish() {
      for (const node of [to, from, ...bystanders]) await node.call('CLUSTER', 'SETSLOT', slot, 'NODE', toId);
    },
  };
}

/**
 * A wire to a server that can lose replies: the commands arrive and run, and nothing comes back. With `losing` every
 * connection loses them, and with the pattern `losingAfter` only those that send a match.
 */
export async function lossyWire(t, server) {
  const clients = new Set();
  const wire = { losing: false, losingAfter: undefined, lost: 0 };
  const relay = createServer((client) => {
    const upstream = connect(server.port, '127.0.0.1').on('error', () => {});
    clients.add(client);
    client.on('close', () => clients.delete(client) && upstream.end()).pipe(upstream);
    let deaf = false;
    client.on('data', (command) => {
      deaf ||= wire.losingAfter?.test(command.toString('latin1'));
    });
    upstream
      .on('close', () => client.destroy())
      .on('data', (reply) => {
        // Once a reply is missing, later ones would be taken for answers to the wrong commands.
        deaf ||= wire.losing;
        if (deaf) wire.lost++;
        else client.write(reply);
      });
  });
  wire.port = await listen(t, relay);
  wire.url = `redis://127.0.0.1:${wire.port}`;
  wire.mend = async () => {
    wire.losing = false;
    wire.losingAfter = undefined;
    await Promise.all([...clients].map((client) => once(client.destroy(), 'close')));
  };
  return wire;
}
