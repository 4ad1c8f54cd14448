import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { startSimulatedRedis } from '../../../simulation/redis/listen.js';
import { startGateway } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { buy, claimsIn, pay, saleConfig, settle, units } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { inParallel, tally, until } from '../../support/wait.js';

// One contract, through a running gateway, for both ledgers and the simulation's Redis. Redis keeps its own time, so
// holds here really run out.

const server = await startRedis(t, { config: ['rdbcompression no'] });
const SERVERS = { embedded: undefined, redis: server, 'simulated Redis': await startSimulatedRedis(t) };
let prefixes = 0;
const redisOn = (server) => server && { url: server.url, prefix: `test-${++prefixes}:` };

const SHORT = { on_success: 'hold', sale: { stock: 1, hold: '300ms' } };
const reaches = (gateway, wanted) => until(async () => `${await units(gateway)}` === `${wanted}`);
const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();

for (const [ledger, server] of Object.entries(SERVERS)) {
  t.test(`the ${ledger} ledger`, async (t) => {
    async function start(t, options = {}, edit = (config) => config) {
      const shop = await startShop(t);
      return { shop, gateway: await startGateway(t, edit(saleConfig({ shop, redis: redisOn(server), ...options }))) };
    }

    t.test('a rush gets exactly the stock, and the rest are refused', async (t) => {
      const { gateway, shop } = await start(t, { sale: { stock: 5 } });
      const answers = await inParallel(60, 60, (user) => buy(gateway, user));
      t.equal(tally(answers.map(({ status }) => status))[200], 5);
      t.same(
        new Set(shop.seen.map(({ headers }) => headers['sluice-claim'])),
        new Set(answers.flatMap(({ claim }) => claim ?? [])),
      );
      t.match(await buy(gateway, 'late'), { status: 409, reason: 'sold_out' });
      t.match((await gateway.admin('/v1/sales')).json, [
        { name: 'phone', state: 'sold_out', total: 5, available: 0, sold: 5 },
      ]);
      t.equal(await gateway.metric('sluice_stock_units', { sale: 'phone', state: 'sold' }), 5);
      t.equal(await gateway.metric('sluice_store_calls_total', { op: 'claim' }), 5);
    });

    t.test("the shop's answers that come together each settle their own claim", async (t) => {
      const { gateway, shop } = await start(t, { sale: { stock: 6 }, gate: { success: { order: 'id' } } });
      const buying = inParallel(6, 6, (user) => buy(gateway, user, { hang: true }));
      await until(() => shop.hanging.length === 6);
      for (const [at, response] of shop.hanging.entries())
        response.end(JSON.stringify({ id: shop.seen[at].headers['sluice-claim'] }));
      await buying;
      const sold = await claimsIn(gateway, 'sold');
      t.same([sold.length, sold.filter(({ id, order }) => id === order).length], [6, 6]);
    });

    t.test('a double click takes one unit, and per_user counts units', async (t) => {
      const { gateway } = await start(t, { sale: { stock: 10, per_user: 3 } });
      const clicks = await inParallel(2, 2, () => buy(gateway, 'a', { quantity: 2 }));
      t.same(tally(clicks.map(({ result }) => result)), { 200: 1, limit_reached: 1 });
      t.equal((await buy(gateway, 'a')).result, 200);
      t.equal((await buy(gateway, 'b', { quantity: 4 })).result, 'limit_reached');
      t.same(await units(gateway), [7, 0, 0, 3]);
    });

    t.test('with stock 2, a claim for 3 does not spoil a claim for 2', async (t) => {
      const { gateway } = await start(t, { sale: { per_user: 3 } });
      const answers = await Promise.all([buy(gateway, 'a', { quantity: 3 }), buy(gateway, 'b', { quantity: 2 })]);
      t.same(
        answers.map(({ result }) => result),
        ['sold_out', 200],
      );
    });

    t.test("the shop's answer settles a claim: 2xx and 3xx sell, 4xx frees, and the rest is doubt", async (t) => {
      const { gateway } = await start(t, { sale: { stock: 3 } });
      await buy(gateway, 'a', { status: 422 });
      t.same(await units(gateway), [3, 0, 0, 0]);
      await buy(gateway, 'a', { status: 303 });
      t.same(await units(gateway), [2, 0, 0, 1]);
      const doubts = [await buy(gateway, 'b', { status: 500 }), await buy(gateway, 'c', { status: 503 })];
      t.same(await units(gateway), [0, 0, 2, 1]);
      t.equal((await buy(gateway, 'd')).reason, 'all_held');
      t.same(
        (await claimsIn(gateway, 'in_doubt')).map(({ id }) => id),
        doubts.map(({ claim }) => claim),
      );

      t.match((await settle(gateway, doubts[0].claim, 'confirm')).json, { state: 'sold', sale: 'phone', quantity: 1 });
      t.match((await settle(gateway, doubts[1].claim, 'release')).json, { state: 'released' });
      t.equal((await buy(gateway, 'd')).result, 200);
      t.same(await units(gateway), [0, 0, 0, 3]);
    });

    t.test('an order that never left frees its unit; one that got no answer does not', async (t) => {
      const down = await start(t, { shop: { url: 'http://127.0.0.1:1' } });
      t.equal((await buy(down.gateway, 'a')).reason, 'upstream_failed');
      t.same(await units(down.gateway), [2, 0, 0, 0]);
      const { gateway } = await start(t, { timeout: '1s' });
      t.equal((await buy(gateway, 'a', { hang: true })).reason, 'upstream_timeout');
      t.same(await units(gateway), [1, 0, 1, 0]);
    });

    t.test('a unit is given back when a later step refuses', async (t) => {
      const { gateway } = await start(t, {}, (config) => {
        config.routes[0].chain.push({ 'random-fail': { ratio: 1 } });
        return config;
      });
      t.equal((await buy(gateway, 'a')).reason, 'shed');
      t.same(await units(gateway), [2, 0, 0, 0]);
    });

    t.test("a buyer who leaves does not cancel the wait for the shop's answer", async (t) => {
      const { gateway, shop } = await start(t);
      const leaving = new AbortController();
      buy(gateway, 'a', { hang: true, signal: leaving.signal }).catch(() => {});
      await until(() => shop.hanging[0]);
      leaving.abort();
      await until(async () => (await gateway.metric('sluice_connections')) === 0);
      shop.hanging[0].end();
      t.ok(await reaches(gateway, [1, 0, 0, 1]));
    });

    t.test('a hold is sold by paying, once, and a failed payment keeps it', async (t) => {
      const { gateway, shop } = await start(t, { on_success: 'hold' });
      const { claim } = await buy(gateway, 'a');
      t.equal((await pay(gateway, 'b')).reason, 'no_claim');
      t.equal((await pay(gateway)).reason, 'no_user');
      await pay(gateway, 'a', { status: 402 });
      t.same(await units(gateway), [1, 1, 0, 0]);

      const paying = pay(gateway, 'a', { hang: true });
      await until(() => shop.hanging[0]);
      t.equal((await pay(gateway, 'a')).reason, 'no_claim', 'a second click does not reach the shop');
      shop.hanging[0].end();
      t.match(await paying, { status: 200, claim });
      t.same(await units(gateway), [1, 0, 0, 1]);
      t.equal((await pay(gateway, 'a')).reason, 'no_claim');
    });

    t.test('an unknown answer keeps a hold as it is, and leaves a payment in doubt', async (t) => {
      const { gateway } = await start(t, { on_success: 'hold' });
      await buy(gateway, 'a', { status: 500 });
      t.same(await units(gateway), [1, 1, 0, 0]);
      await pay(gateway, 'a', { status: 500 });
      t.same(await units(gateway), [1, 0, 1, 0]);
    });

    t.test('unclaimed: pass lets ordinary payments through', async (t) => {
      const { gateway } = await start(t, { on_success: 'hold', checkout: { unclaimed: 'pass' } });
      await buy(gateway, 'a');
      t.match([await pay(gateway, 'b'), await pay(gateway)], Array(2).fill({ status: 200, claim: undefined }));
      await pay(gateway, 'a');
      t.same(await units(gateway), [1, 0, 0, 1]);
    });

    t.test(
      "A's hold lapses and B takes the unit: A cannot pay, and A's late confirm is flagged for refund",
      async (t) => {
        const { gateway } = await start(t, SHORT);
        const { claim } = await buy(gateway, 'a');
        const second = await until(async () => (await buy(gateway, 'b')).claim);
        await settle(gateway, second, 'confirm');
        t.equal((await pay(gateway, 'a')).reason, 'hold_expired');
        for (const _ of ['once', 'again'])
          t.match(await settle(gateway, claim, 'confirm'), { status: 409, json: { reason: 'refund_due' } });
        t.match(await claimsIn(gateway, 'refund_due'), [{ id: claim }]);
        t.same(await units(gateway), [0, 0, 0, 1]);
      },
    );

    for (const [how, late] of Object.entries({
      paying: (gateway) => pay(gateway, 'a'),
      confirming: (gateway, claim) => settle(gateway, claim, 'confirm'),
    })) {
      t.test(`${how} takes a lapsed hold again if a unit is free`, async (t) => {
        const { gateway } = await start(t, SHORT);
        const { claim } = await buy(gateway, 'a');
        await reaches(gateway, [1, 0, 0, 0]);
        t.equal((await late(gateway, claim)).status, 200);
        t.same(await units(gateway), [0, 0, 0, 1]);
      });
    }

    t.test('a hold does not run out while the shop works on the order or the payment', async (t) => {
      const { gateway, shop } = await start(t, { ...SHORT, sale: { stock: 2, hold: '300ms' } });
      for (const [index, request] of [buy, pay].entries()) {
        const answer = request(gateway, 'a', { hang: true });
        await until(() => shop.hanging[index]);
        await buy(gateway, `timer-${index}`);
        await reaches(gateway, [1, 1, 0, 0]);
        t.equal((await claimsIn(gateway, 'held'))[0].id, shop.seen[0].headers['sluice-claim']);
        shop.hanging[index].end();
        await answer;
      }
      t.same(await units(gateway), [1, 0, 0, 1]);
    });

    t.test('a new claim supersedes a lapsed one, a limited number of times', async (t) => {
      const { gateway } = await start(t, { ...SHORT, sale: { ...SHORT.sale, max_lapses: 2 } });
      for (const _ of ['first', 'second']) {
        t.equal((await buy(gateway, 'a')).status, 200);
        await reaches(gateway, [1, 0, 0, 0]);
      }
      t.equal((await buy(gateway, 'a')).reason, 'limit_reached');
      t.same([(await claimsIn(gateway, 'released')).length, (await claimsIn(gateway, 'expired')).length], [1, 1]);
    });

    t.test('confirm and release are safe to repeat, and only a refund restocks a sold claim', async (t) => {
      const { gateway } = await start(t, { on_success: 'hold' });
      const [a, b] = [(await buy(gateway, 'a')).claim, (await buy(gateway, 'b')).claim];
      for (const _ of ['once', 'again']) {
        t.same(
          [(await settle(gateway, a, 'confirm')).status, (await settle(gateway, b, 'release')).status],
          [200, 200],
        );
        t.match(await settle(gateway, a, 'release'), { status: 409, json: { reason: 'already_sold' } });
        t.same(await units(gateway), [1, 0, 0, 1]);
      }
      for (const _ of ['once', 'again']) {
        t.equal((await settle(gateway, a, 'release', { refund: true })).json.state, 'refunded');
        t.equal((await settle(gateway, a, 'confirm')).status, 409);
        t.same(await units(gateway), [2, 0, 0, 0]);
      }
      for (const id of ['phone.none', 'none']) t.equal((await settle(gateway, id, 'confirm')).status, 404);
    });

    t.test('claims are listed in pages, by state', async (t) => {
      const { gateway } = await start(t, { sale: { stock: 20 } });
      const sold = [];
      for (let user = 0; user < 8; user++) {
        const { status, claim } = await buy(gateway, user, { status: user % 4 ? 200 : 500 });
        if (status === 200) sold.push(claim);
      }
      const page = async (query) => (await gateway.admin(`/v1/sales/phone/claims?${query}`)).json;
      const first = await page('state=sold&limit=3');
      const second = await page(`state=sold&limit=3&after=${first.next}`);
      t.same(
        [...first.claims, ...second.claims].map(({ id }) => id),
        sold.sort(),
      );
      t.equal(second.next, null);
      t.equal((await page('')).claims.length, 8);
      t.equal((await page('state=lost')).status, 400);
    });

    t.test('the window holds, and one SKU passes from sale to sale', async (t) => {
      const [starts, turn, ends] = [3, 4.5, 6].map(inSeconds);
      const sales = {
        later: { sku: 42, stock: 5, starts_at: turn, ends_at: ends },
        phone: { sku: 42, stock: 5, starts_at: starts, ends_at: turn },
      };
      const { gateway } = await start(t, { sales });
      t.match(await buy(gateway, 'a'), { status: 403, reason: 'not_started', headers: { 'retry-after': /^[1-3]$/ } });
      const claims = [];
      await until(async () => {
        const { claim, reason } = await buy(gateway, 'a');
        if (claim) claims.push(claim.split('.')[0]);
        return reason === 'ended';
      });
      t.same(claims, ['phone', 'later']);
    });

    t.test('several sales in one request are all or nothing', async (t) => {
      const sales = { phone: { sku: 42, stock: 5, per_user: 2 }, case: { sku: 'C', stock: 5, per_user: 5 } };
      const { gateway } = await start(t, { sales }, (config) => {
        config.routes[0].chain = [{ 'stock-gate': { sku: 'body.*.sku', quantity: 'body.*.n', on_success: 'hold' } }];
        return config;
      });
      const order = () =>
        gateway.send('/orders', { user: 'a', json: [{ sku: 42 }, { sku: 'c', n: 2 }, { sku: 7, n: 99 }, { sku: 42 }] });
      t.match((await order()).claim, /^case\.\w+, phone\.\w+$/);
      t.equal((await order()).reason, 'limit_reached');
      t.same([await units(gateway), await units(gateway, 'case')], Array(2).fill([3, 2, 0, 0]));
      await pay(gateway, 'a');
      t.same([await units(gateway), await units(gateway, 'case')], Array(2).fill([3, 0, 0, 2]));
    });

    t.test("a restart never refills a sale; the file's stock counts only until the first claim", async (t) => {
      const { gateway } = await start(t);
      async function restart(running, stock) {
        await running.stop();
        writeFileSync(gateway.file, readFileSync(gateway.file, 'utf8').replace(/stock: \d+/, `stock: ${stock}`));
        return startGateway(t, gateway.file);
      }
      const second = await restart(gateway, 3);
      await buy(second, 'a');
      const third = await restart(second, 50);
      t.same(await units(third), [2, 0, 0, 1]);
      t.equal((await buy(third, 'a')).reason, 'limit_reached');
      t.match(third.logged(/sluice sale restock phone 50/), [{ level: 'warn', ledger: 3 }]);
    });

    t.test("nothing keeps a buyer's id in the clear", async (t) => {
      const { gateway } = await start(t);
      const { claim } = await buy(gateway, 'secret-session');
      const folder = join(dirname(gateway.file), '.sluice/journal/phone');
      const kept = readdirSync(folder).map((name) => readFileSync(join(folder, name), 'utf8'));
      t.match(kept.join(), claim, 'the journal has the claim');
      for (const key of (await server?.call('KEYS', '*')) ?? []) kept.push(key, await server.call('DUMP', key));
      kept.push(
        JSON.stringify([gateway.logs, await claimsIn(gateway, 'sold')]),
        (await gateway.admin('/metrics')).text,
      );
      t.notMatch(kept.join(), 'secret-session');
    });
  });
}

t.test('a claim that arrives as its sale ends goes to the next sale of that SKU', async (t) => {
  const turn = inSeconds(3);
  const sales = { phone: { sku: 42, stock: 5, ends_at: turn }, later: { sku: 42, stock: 5, starts_at: turn } };
  const gateway = await startGateway(t, saleConfig({ shop: await startShop(t), redis: redisOn(server), sales }));
  await until(() => Date.now() > Date.parse(turn) - 200);
  await server.call('CLIENT', 'PAUSE', 300);
  const answer = await until(async () => {
    const answer = await buy(gateway, 'a');
    return !['not_started', 'store_unavailable'].includes(answer.reason) && answer;
  });
  t.match(answer, { status: 200, claim: /^later\./ });
});
