import { readFileSync } from 'node:fs';
import { OperatorError } from '../../../lib/errors.js';
import { type Audit, Recount } from '../../model/audit.js';
import type { SaleEvent } from '../../model/events.js';
import {
  type Adjustment,
  CLAIM_STATES,
  type Claim,
  type ClaimPage,
  type OrderNews,
  type PageQuery,
  type SaleStatus,
  type Snapshot,
} from '../../model/records.js';
import { LatestVersions } from './latest-versions.js';
import { recordOf, type Scripts } from './scripts.js';

const BATCH_SIZE = 1000;
const NEXT_IDS = readFileSync(new URL('./lua/reading/next-ids.lua', import.meta.url), 'utf8');

type StatusNow = () => Promise<SaleStatus>;

const interruptedRead = () =>
  new OperatorError('the sale was lost, recovered or very busy while it was being read; try again');

/** Without this check, a read of a sale that is lost or purged meanwhile would end early without an error. */
function assertNotLost(before: SaleStatus, after: SaleStatus): void {
  const wasLost = after.generation !== before.generation || after.seq < before.seq || (after.frozen && !before.frozen);
  const wasPurged = after.archived === 'purged' && before.archived !== 'purged';
  if (wasLost || wasPurged) throw interruptedRead();
}

export function eventOf(id: string, fields: string[]): SaleEvent {
  const { type = '', at, claim, stock, automatic, key, data } = recordOf(fields);
  return {
    id,
    type,
    at: Number(at),
    ...(claim ? { claim: JSON.parse(claim) } : { stock: Number(stock) }),
    ...(automatic && { automatic: true }),
    ...(key && { key, data }),
  };
}

/** The encrypted requests that are in the queue, by claim. */
export async function readQueue(scripts: Scripts, sale: string): Promise<Record<string, string>> {
  const requests: Record<string, string> = {};
  for (let from = '-'; ; ) {
    const entries = await scripts.redis.xrange(scripts.key(sale, 'queue'), from, '+', 'COUNT', BATCH_SIZE);
    for (const [, [, id = '', , request = '']] of entries) requests[id] = request;
    if (entries.length < BATCH_SIZE) return requests;
    from = `(${entries.at(-1)?.[0]}`;
  }
}

/** The reports of orders that the sale does not know yet, and the adjustments of its stock. */
export async function readNewsAndAdjustments(
  scripts: Scripts,
  sale: string,
): Promise<{ news: OrderNews[]; adjustments: Adjustment[] }> {
  const read = async <Item>(name: 'news' | 'adjustments') => {
    const items = new Map<string, Item>();
    for await (const flat of scripts.redis.hscanStream(scripts.key(sale, name), { count: BATCH_SIZE })) {
      for (let index = 0; index < flat.length; index += 2) items.set(flat[index], JSON.parse(flat[index + 1]));
    }
    return [...items.values()];
  };
  return { news: await read<OrderNews>('news'), adjustments: await read<Adjustment>('adjustments') };
}

async function readClaims(scripts: Scripts, sale: string, ids: string[]): Promise<Claim[]> {
  const texts = ids.length > 0 ? await scripts.redis.hmget(scripts.key(sale, 'claims'), ...ids) : [];
  return texts.flatMap((text): Claim[] => (text ? [JSON.parse(text)] : []));
}

export async function readPage(scripts: Scripts, sale: string, { state, after, limit }: PageQuery): Promise<ClaimPage> {
  const first = state ? `${state}:` : '';
  const from = after !== undefined && after > first ? after : first;
  const index = scripts.key(sale, 'index');
  const keys = await scripts.redis.zrangebylex(index, `(${from}`, state ? `(${state};` : '+', 'LIMIT', 0, limit + 1);
  const ids = keys.slice(0, limit).map((key) => key.slice(key.indexOf(':') + 1));
  // A claim may have moved on between the two reads.
  const claims = await readClaims(scripts, sale, ids);
  return {
    claims: claims.filter((claim) => !state || claim.state === state),
    next: keys.length > limit ? keys[limit - 1] : undefined,
  };
}

/**
 * Reads a running sale without stopping it: the claims are scanned in batches, and the events of that time bring them
 * all up to one moment. The last version that `onClaim` gets of each claim is the one that fits the returned status.
 */
async function readVersions(
  scripts: Scripts,
  sale: string,
  statusNow: StatusNow,
  onClaim: (claim: Claim) => void,
): Promise<SaleStatus> {
  const { redis } = scripts;
  let status = await statusNow();
  let cursor = '0';
  do {
    const [next, flat] = await redis.hscan(scripts.key(sale, 'claims'), cursor, 'COUNT', BATCH_SIZE);
    for (let index = 1; index < flat.length; index += 2) onClaim(JSON.parse(flat[index] as string));
    cursor = next;

    // After every batch, since a busy sale would trim its events before a long scan has ended.
    const before = status;
    status = await statusNow();
    assertNotLost(before, status);
    for (let seq = before.seq + 1; seq <= status.seq; seq += BATCH_SIZE) {
      const last = Math.min(seq + BATCH_SIZE - 1, status.seq);
      const events = await redis.xrange(scripts.key(sale, 'events'), seq, last);
      if (events.length !== last - seq + 1) throw interruptedRead();
      for (const [id, fields] of events) {
        const { claim } = eventOf(id, fields);
        if (claim) onClaim(claim);
      }
    }
  } while (cursor !== '0');
  return status;
}

export async function readSnapshot(scripts: Scripts, sale: string, statusNow: StatusNow): Promise<Snapshot> {
  const claims = new Map<string, Claim>();
  const status = await readVersions(scripts, sale, statusNow, (claim) => claims.set(claim.id, claim));
  return { status, claims: [...claims.values()] };
}

export async function auditClaims(scripts: Scripts, sale: string, statusNow: StatusNow): Promise<Audit> {
  const versions = new LatestVersions();
  const status = await readVersions(scripts, sale, statusNow, (claim) => versions.add(claim));
  const recount = new Recount();
  for (const claim of versions) recount.add(claim);
  return recount.against(status);
}

/** Every claim once, oldest first, each as it stands when its batch is read. */
export async function* scanClaims(scripts: Scripts, sale: string, statusNow: StatusNow): AsyncGenerator<Claim[]> {
  const index = scripts.key(sale, 'index');
  const before = await statusNow();
  for (let after: string | undefined = ''; after !== undefined; ) {
    const lists = (await scripts.redis.eval(NEXT_IDS, 1, index, after, BATCH_SIZE, ...CLAIM_STATES)) as string[][];
    // Beyond the end of a full list, ids of that state may be missing.
    const [last] = lists.flatMap((ids) => ids[BATCH_SIZE - 1] ?? []).sort();
    const ids = lists.flat().filter((id) => last === undefined || id <= last);
    yield await readClaims(scripts, sale, ids.sort());
    after = last;
  }
  assertNotLost(before, await statusNow());
}
