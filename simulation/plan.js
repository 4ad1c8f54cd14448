// What a seed decides before its round begins: the set-up, the sales, and the gateways' config.
import { readConfig } from '../dist/src/config/config.js';
import { ConfigError } from '../dist/src/config/problems.js';
import { chance, oneOf, someOf, wholeBetween } from './machine/random.js';
import { EPOCH } from './machine/timers.js';
import { REDIS_PORT, SENTINEL_PORT } from './redis/service.js';
import { FAILOVERS, SETUPS } from './setups.js';

/** Milliseconds from the round's beginning to the sales' start. */
export const START_MS = 2000;
export const HOLD_MS = 4000;
export const SHOP_TIMEOUT_MS = 1000;
/** A selling request's claim falls into doubt this long after its grant. */
export const DEADLINE_MS = SHOP_TIMEOUT_MS + 2000;

/** An order sells, or is held until a payment that passes the gateway; or the gateway only hears of the payment. */
const GUARDED_MODES = ['sell', 'checkout'];
const MODES = [...GUARDED_MODES, 'callback', 'webhook'];

/** `focus` replaces the draw of the kinds of fault. */
export function drawPlan(setupName, focus) {
  const setup = SETUPS[setupName];
  // docs/campaigns.md lets a payment that is only heard of pass a campaign's limit.
  const campaignLimit = chance(0.35) ? 2 : undefined;
  const sales = ['phone', 'watch'].slice(0, campaignLimit || chance(0.3) ? 2 : 1).map((name) => {
    const mode = oneOf(campaignLimit ? GUARDED_MODES : MODES);
    // A restock raises `stock` when it is asked for, and `acceptedStock` when a gateway has confirmed it.
    const stock = wholeBetween(5, 16);
    return {
      ...{ name, mode, isGuarded: GUARDED_MODES.includes(mode), source: oneOf(['file', 'api']) },
      ...{ stock, acceptedStock: stock, perUser: campaignLimit ?? wholeBetween(1, 2) },
      queue: chance(0.3) ? { idempotent: chance(0.5) } : undefined,
    };
  });
  const mayTakeTwo = sales.every(({ perUser }) => perUser > 1);
  const buyers = Array.from({ length: wholeBetween(8, 30) }, (_, index) => ({
    name: `buyer-${index}`,
    quantity: mayTakeTwo && chance(0.3) ? 2 : 1,
  }));
  // Each round has only some kinds of fault, so that those come often and meet each other.
  const faults = focus ?? someOf(setup.faults);
  const minReplicas = setup.needsReplicas && faults.some((kind) => FAILOVERS.includes(kind)) ? 1 : 0;
  return {
    ...{ setup, faults, sales, campaignLimit, gateways: wholeBetween(2, 3), buyers },
    ...{ hasSentinel: chance(0.5), minReplicas },
  };
}

export const keysOf = ({ name, stock, perUser }, { campaignLimit }) => ({
  ...{ sku: name, stock, per_user: perUser, hold: `${HOLD_MS}ms`, max_lapses: 1000 },
  ...{ starts_at: new Date(EPOCH + START_MS).toISOString(), campaign: campaignLimit && 'spring' },
});

/** The config that a process on this host would read now. */
export function configFor(plan, host) {
  const address = plan.hasSentinel
    ? { sentinels: [`redis://sentinel:${SENTINEL_PORT}`], name: 'main' }
    : { url: `redis://redis:${REDIS_PORT}` };
  const inFile = plan.sales.filter(({ source }) => source === 'file');
  const text = JSON.stringify({
    redis: { ...address, min_replicas: plan.minReplicas },
    database: plan.setup.hasDatabase ? 'postgres://sluice@database/sluice' : undefined,
    state_dir: host.disk.root,
    campaigns: plan.campaignLimit && { spring: { per_user: plan.campaignLimit } },
    sales: Object.fromEntries(inFile.map((sale) => [sale.name, keysOf(sale, plan)])),
    upstreams: { shop: { servers: ['http://shop'] } },
    routes: [{ name: 'all', match: { path: '/' }, upstream: 'shop' }],
  });
  const problems = [];
  const config = readConfig({ file: 'gateway.yaml', text, environment: {} }, problems);
  if (problems.length > 0) throw new ConfigError('gateway.yaml', problems);
  return config;
}
