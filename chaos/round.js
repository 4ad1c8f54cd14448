import { setTimeout as sleep } from 'node:timers/promises';
import { importSales } from '../test/support/catalogue.js';
import { DIALECTS } from '../test/support/database.js';
import { claimsIn, saleConfig } from '../test/support/sale.js';
import { tally, until } from '../test/support/wait.js';
import { startCrowd } from './crowd.js';
import { startRecord } from './database.js';
import { startFleet } from './fleet.js';
import { MODES } from './modes.js';
import { createOperator, PATIENCE } from './operator.js';
import { oneOf } from './random.js';
import { startJudgingShop } from './shop.js';
import { webhookSender } from './webhooks.js';

const STOCK = 200;

/** Where the sale comes from. In a campaign, it is the campaign that limits each buyer. */
export const SOURCES = ['file', 'api', 'campaign'];

/** Where the gateways record their claims. */
export const RECORDS = ['journal', ...DIALECTS];

/** Enough other sales that each is polled only while it is in use. */
const OTHER_SALES = Array.from({ length: 20 }, (_, index) => ({ name: `other${index}`, sku: `o${index}`, stock: 1 }));

/** Takes the sale out of the config, and returns the sales to import in its place. */
function moveToApi(config, source) {
  const phone = { name: 'phone', ...config.sales.phone };
  delete config.sales;
  if (source === 'campaign') config.campaigns = { spring: { per_user: phone.per_user } };
  return [{ ...phone, ...(source === 'campaign' && { campaign: 'spring', per_user: STOCK }) }, ...OTHER_SALES];
}

function configOf({ fault, mode, queued, store, database, shop, build }) {
  const config = saleConfig({
    shop,
    redis: { ...store.redis, min_replicas: fault.min_replicas ?? 0 },
    sale: { stock: STOCK, per_user: mode.perUser, hold: fault.hold ?? '1s' },
    gate: {
      sign: { secret: 'what the gate signs with' },
      ...mode.gate,
      ...(queued && { queue: { rate: '200/s', wait: '1s' } }),
    },
    timeout: '2s',
    on_success: mode.on_success,
    watch: 'off',
  });
  if (database) config.database = database.url;
  if (fault.connections) config.upstreams.shop.connections = fault.connections;
  if (mode.settle) {
    config.routes.unshift({ name: 'settle', match: { path: '/settle' }, chain: [{ settle: mode.settle(build) }] });
  }
  return config;
}

/** Goes claim by claim as well as by the total, in which a unit that was sold twice would hide one that was never sold. */
function judge(shop, soldInLedger, perUser) {
  const units = (claims) => claims.reduce((sum, { quantity }) => sum + quantity, 0);
  const withheld = units(soldInLedger.filter(({ id }) => !shop.hasSold(id)));
  const listed = new Set(soldInLedger.map(({ id }) => id));
  return {
    oversold: Math.max(0, shop.unitsSold() - STOCK),
    stranded: Math.max(withheld, STOCK - shop.unitsSold()),
    unrecorded: units(shop.sales.filter(({ claim }) => !listed.has(claim))),
    overLimit: shop.buyersOver(perUser),
    doubled: shop.claimsSoldTwice(),
  };
}

/** Doubts keep their units, so the shop may never come to sell as much as a strike waits for. */
async function isUsedUp(fleet) {
  const { available, held } = (await fleet.serving()[0].admin('/v1/sales/phone')).json;
  return available + held === 0;
}

/** What one gateway has to say of a round that broke off. */
async function describe(gateway) {
  const textOf = (path) => gateway.admin(path).then(({ text }) => text, String);
  return {
    sale: await textOf('/v1/sales/phone'),
    requests: (await textOf('/metrics')).match(/^sluice_requests_total.*/gm),
    log: tally(gateway.logs.map(({ msg, cause }) => [msg, cause].join(' '))),
  };
}

/** One sale with a fault in the middle of it, and then an operator who follows the runbook. */
export async function playRound(t, { fault, record, random, build }) {
  const mode = MODES[fault.mode ?? oneOf(random, ['sell', 'checkout'])];
  const queued = fault.queued ?? random() < 0.5;
  const announce = webhookSender(t, random, () => fleet.pick());
  const database = record === 'journal' ? undefined : await startRecord(t, record, fault);
  const [store, shop] = await Promise.all([fault.topology(t), startJudgingShop(t, { random, mode, announce })]);
  const config = configOf({ fault, mode, queued, store, database, shop, build });
  const source = fault.source ?? build.source ?? oneOf(random, SOURCES);
  const imported = source === 'file' ? undefined : moveToApi(config, source);
  const size = fault.gateways ?? 3;
  const fleet = await startFleet(t, { config, size, random, cli: build.cli, newWire: store.newWire });
  if (imported) await importSales(await fleet.pick(), imported);
  const crowd = startCrowd(t, { fleet, mode, random });
  const operator = createOperator({ fleet, shop, crowd, mode, build });

  // Some faults come when the last units are going, which is when a lost claim would be sold again.
  const strikeAt = STOCK * (0.1 + ((fault.latest ?? 0.9) - 0.1) * random());
  try {
    await until(() => shop.unitsSold() >= strikeAt || (shop.unitsSold() > STOCK / 2 && isUsedUp(fleet)), PATIENCE);
    await fault.strike({ t, store, database, fleet, shop, crowd, operator, random, source });

    await operator.whenOpen();
    await sleep(1000);
    await crowd.disperse();
    shop.moody = false;
    await operator.sellOut();
  } catch (error) {
    const gateways = await Promise.all(fleet.serving().map(describe));
    throw Object.assign(error, { round: JSON.stringify({ source, queued, on_success: mode.on_success, gateways }) });
  }

  const gateway = await fleet.pick();
  return {
    ...judge(shop, await until(() => claimsIn(gateway, 'sold')), mode.perUser),
    failedAudits: (await fleet.command(gateway, 'audit')).code === 0 ? 0 : 1,
    queued: Number(queued),
    imported: Number(source !== 'file'),
    stale: shop.stale,
    automatic: fleet.logged(/recovered automatically/).filter(({ sale }) => sale === 'phone').length,
    ...operator.counts,
  };
}
