import { existsSync } from 'node:fs';
import type { Claim } from '../../../ledger/model/records.js';
import type { Database } from '../../../ledger/record/database/tables.js';
import { eventLogOf } from '../../../ledger/search/sources.js';
import { type Timeline, TimelineBuilder } from '../../../ledger/search/timeline.js';
import { inBatches } from '../../../ledger/stores/embedded/store.js';
import { OperatorError } from '../../../lib/errors.js';
import type { SaleContext } from '../context.js';
import { archivePath, type ReportedSale, readArchive } from './archive-file.js';
import { ClaimTally } from './tally.js';

/** About 500MB of memory. */
const MAX_CLAIMS_WITH_UNITS = 5_000_000;
const PAGE_ROWS = 2000;

/** What the ledger knows of a sale. */
export interface SaleFacts {
  sale: ReportedSale;
  /** As of now, or `archived`. */
  state: string;
  source: 'the ledger' | 'the database' | 'the archive file';
  tally: ClaimTally;
  timeline: Timeline | undefined;
}

export async function readTimeline({ store, config }: SaleContext, name: string): Promise<Timeline> {
  const builder = new TimelineBuilder(MAX_CLAIMS_WITH_UNITS);
  await builder.read(await eventLogOf(store, config.stateDir, name));
  return builder.timeline;
}

async function tallyOf(batches: AsyncIterable<Claim[]> | Iterable<Claim[]>): Promise<ClaimTally> {
  const tally = new ClaimTally();
  for await (const claims of batches) for (const claim of claims) tally.add(claim);
  return tally;
}

const recordedClaims = ({ search }: Database, name: string) =>
  inBatches((after) => search.claimsAfter(name, after, PAGE_ROWS));

async function fromArchive(file: string, name: string): Promise<SaleFacts> {
  const { sale, timeline, claims } = await readArchive(file, name);
  return { sale, state: 'archived', source: 'the archive file', tally: await tallyOf([claims]), timeline };
}

/** An archived sale is read from the database, or else from its archive file. */
export async function readFacts(context: SaleContext, name: string, archive: string | undefined): Promise<SaleFacts> {
  if (archive !== undefined) return fromArchive(archive, name);
  const { store, config } = context;
  const { status, hasLedger } = await context.readable(name);
  const sale = context.summary(name, status);
  const state = sale.archived ? 'archived' : sale.state;
  if (status.archived !== 'purged') {
    const timeline = await readTimeline(context, name);
    return { sale, state, source: 'the ledger', timeline, tally: await tallyOf(hasLedger ? store.scan(name) : []) };
  }

  const { database } = store;
  const [row] = (await database?.sales.readRows([name])) ?? [];
  if (database && row?.head.seq) {
    const [timeline, tally] = [await readTimeline(context, name), await tallyOf(recordedClaims(database, name))];
    return { sale, state, source: 'the database', timeline, tally };
  }
  const file = archivePath(config.stateDir, name);
  if (existsSync(file)) return fromArchive(file, name);
  throw new OperatorError(`${name} has been archived; add --archive FILE with the file that was written then`);
}
