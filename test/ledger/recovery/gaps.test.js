import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import t from 'tap';
import { runCommand } from '../../support/commands.js';
import { spawnGateway, startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { releasedCli } from '../../support/released.js';
import { buy, saleConfig, units } from '../../support/sale.js';
import { freePort } from '../../support/scratch.js';
import { startShop } from '../../support/shop.js';
import { inParallel, until } from '../../support/wait.js';

// Most of a recovery is waiting.
t.jobs = 5;

const UNWATCHED = { code: 1, stdout: /No gateway watched the sale.*--journal DIR.*--sold N.*--complete/s };

const journalOf = ({ file }) => ['--journal', join(dirname(file), '.sluice')];
const recover = ({ file }, ...args) => runCommand(['sale', 'recover', 'phone', '--wait', '1s', ...args, '-c', file]);
const freezes = (gateway) => until(() => gateway.metric('sluice_sale_frozen'));

/** A sale of ten units. `sell` sells some through a gateway, and `sellUnseen` through a new one that then stops. */
async function startSale(t) {
  const [redis, shop] = await Promise.all([startRedis(t), startShop(t)]);
  const configFor = (url) => saleConfig({ shop, redis: url, sale: { stock: 10 }, recovery: 'manual' });
  const config = configFor(redis.url);
  let buyers = 0;
  const sellOne = (gateway) => until(async () => (await buy(gateway, ++buyers)).status === 200);
  async function sell(gateway, count) {
    const [, , , sold] = await units(gateway);
    await inParallel(count, 1, () => sellOne(gateway));
    await until(async () => (await units(gateway))[3] === sold + count);
    return gateway;
  }
  async function sellUnseen(count) {
    const gateway = await sell(await startGateway(t, config), count);
    await gateway.stop();
    return gateway;
  }
  return { redis, config, configFor, sell, sellUnseen };
}

/** A way to Redis that can be cut: new connections are then `refused`, or accepted and `dropped`. */
async function cuttableWire(t, redis) {
  const port = await freePort();
  const sockets = new Set();
  let cut;
  const server = createServer((client) => {
    if (cut) return void client.destroy();
    const upstream = connect(redis.port, '127.0.0.1');
    for (const socket of [client, upstream]) sockets.add(socket.on('error', () => {}));
    client.pipe(upstream).pipe(client);
  });
  const wire = {
    url: `redis://127.0.0.1:${port}`,
    async cut(how) {
      cut = how;
      if (how === 'refused') server.close();
      for (const socket of sockets) socket.destroy();
      // Both of the gateway's connections try again, and again.
      for (let tries = 0; how === 'dropped' && tries < 4; tries++) await once(server, 'connection');
    },
    async mend() {
      cut = undefined;
      if (!server.listening) await once(server.listen(port, '127.0.0.1'), 'listening');
    },
  };
  t.teardown(() => wire.cut('refused'));
  await wire.mend();
  return wire;
}

t.test('journals of gateways that never overlapped do not reopen a sale until they are called complete', async (t) => {
  const { redis, sellUnseen } = await startSale(t);
  const [a, b, c] = [await sellUnseen(1), await sellUnseen(5), await sellUnseen(2)];
  await redis.call('FLUSHALL');
  const back = await startGateway(t, a.file);
  t.match(await recover(a), UNWATCHED);
  const second = await recover(a, ...journalOf(b), '--json');
  t.match(JSON.parse(second.stdout), { frozen: true, watched: false, heard: { length: 2 } });
  t.equal((await buy(back, 'new')).reason, 'sale_frozen');
  t.match(await recover(a, ...journalOf(b), ...journalOf(c), '--complete'), { code: 0 });
  t.same(await units(back), [2, 0, 0, 8]);
});

t.test('a gateway that has only watched an empty Redis vouches for nothing before it', async (t) => {
  const { redis, config, sellUnseen } = await startSale(t);
  const a = await sellUnseen(1);
  await sellUnseen(7);
  await redis.call('FLUSHALL');
  const fresh = await startGateway(t, config);
  await startGateway(t, a.file);
  await freezes(fresh);
  t.match(await recover(fresh), UNWATCHED);
  t.match(await recover(fresh, '--sold', '8'), { code: 0 });
  t.same(await units(fresh), [2, 0, 0, 8]);
});

t.test('open does not take a sale for new on the word of a gateway that left before it began', async (t) => {
  const { redis, sellUnseen } = await startSale(t);
  const a = await sellUnseen(0);
  await sellUnseen(7);
  await redis.call('FLUSHALL');
  t.match(await runCommand(['sale', 'open', 'phone', '-c', a.file]), UNWATCHED);
});

t.test('a gateway that was suspended while another sold needs the journal of the other', async (t) => {
  const { redis, config, sell, sellUnseen } = await startSale(t);
  const a = await sell(await spawnGateway(t, config), 1);
  a.child.kill('SIGSTOP');
  const b = await sellUnseen(7);
  await redis.call('FLUSHALL');
  a.child.kill('SIGCONT');
  await freezes(a);
  t.match(await recover(a), UNWATCHED);
  t.match(await recover(a, ...journalOf(b), '--complete'), { code: 0 });
  t.same(await units(a), [2, 0, 0, 8]);
});

const LOSSES_WHILE_CUT_OFF = {
  refused: (redis) => redis.call('FLUSHALL'),
  dropped: (redis) => redis.kill().then(() => redis.start()),
};

for (const [how, lose] of Object.entries(LOSSES_WHILE_CUT_OFF)) {
  t.test(`a gateway whose connections were ${how} while another sold does not vouch for the sale`, async (t) => {
    const { redis, configFor, sell, sellUnseen } = await startSale(t);
    const wire = await cuttableWire(t, redis);
    const a = await sell(await startGateway(t, configFor(wire.url)), 1);
    await wire.cut(how);
    await sellUnseen(7);
    await lose(redis);
    await wire.mend();
    await freezes(a);
    t.match(await recover(a), UNWATCHED);
  });
}

t.test('a gateway that saw the loss still counts after a restart, but not for a later loss', async (t) => {
  const { redis, config, sell, sellUnseen } = await startSale(t);
  const a = await sell(await startGateway(t, config), 1);
  await redis.call('FLUSHALL');
  await until(async () => /watched/.test(await redis.call('GET', 'sluice:{phone}:sale')));
  await a.stop();
  t.match(await recover(a), { code: 0 });

  await sellUnseen(7);
  await redis.call('FLUSHALL');
  t.match(await recover(a), UNWATCHED);
});

t.test('a sale that Redis has not lost can be rebuilt with every gateway stopped', async (t) => {
  const { sellUnseen } = await startSale(t);
  t.match(await recover(await sellUnseen(3), '--force'), { code: 0, stdout: /recovered: 3 claims/ });
});

t.test('journals of the first release recover whole, once they are called complete', async (t) => {
  const { redis, config, sell } = await startSale(t);
  const old = await sell(await spawnGateway(t, { ...config, recovery: undefined }, { cli: await releasedCli() }), 3);
  await old.kill('SIGTERM');
  await redis.call('FLUSHALL');
  const upgraded = await startGateway(t, old.file);
  t.match(await recover(old), UNWATCHED);
  t.match(await recover(old, '--complete'), { code: 0 });
  t.same(await units(upgraded), [7, 0, 0, 3]);
});

t.test('at maxmemory, recover names the cause, and works once there is room', async (t) => {
  const { redis, config, sell } = await startSale(t);
  const a = await sell(await startGateway(t, config), 1);
  await sell(await startGateway(t, config), 2);
  await redis.call('CONFIG', 'SET', 'maxmemory', '1');
  await redis.call('FLUSHALL');
  t.match(await recover(a, '--complete'), { code: 1, stderr: /Redis is out of memory.*maxmemory/ });
  await redis.call('CONFIG', 'SET', 'maxmemory', '0');
  t.match(await recover(a), { code: 0 });
  t.same(await units(a), [7, 0, 0, 3]);
});
