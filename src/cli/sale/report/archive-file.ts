import { statSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { CLAIM_STATES, type Claim } from '../../../ledger/model/records.js';
import { FLOWS, type Timeline } from '../../../ledger/search/timeline.js';
import { OperatorError } from '../../../lib/errors.js';
import { readInputFile } from '../input-file.js';

/** The file is parsed whole. This is about a million and a half claims. */
const MAX_BYTES = 400 * 2 ** 20;

const whole = z.int().min(0);
/** A Date holds no later time. */
const time = z.number().min(0).max(8.64e15);

const figuresSchema = z.object({
  ...{ name: z.string(), stock: whole, sold: whole, held: whole, in_doubt: whole },
  starts_at: z.iso.datetime().nullable(),
});

const timelineSchema = z.object({
  changes: z.array(z.object({ at: time, type: z.string(), stock: whole, automatic: z.literal(true).optional() })),
  ...{ changes_left_out: whole, period_ms: z.int().min(1), from: time.optional(), first_claim_at: time.optional() },
  periods: z.array(z.object({ at: time, ...Object.fromEntries(FLOWS.map((flow) => [flow, whole])) })),
  ...{ lacks_events: z.boolean(), has_levels: z.boolean() },
});

const archiveSchema = z.object({
  format: z.literal(1),
  sale: figuresSchema,
  timeline: timelineSchema.optional(),
  claims: z.array(z.unknown()),
});

const claimSchema = z.object({ buyer: z.string(), state: z.enum(CLAIM_STATES), quantity: whole, claimed_at: time });

export type ReportedSale = z.output<typeof figuresSchema>;

export interface SaleArchive {
  sale: ReportedSale;
  /** An archive from an older version has none. */
  timeline?: Timeline;
  claims: Claim[];
}

export const archivePath = (stateDir: string, name: string): string => join(stateDir, 'archive', `${name}.json`);

export async function readArchive(file: string, name: string): Promise<SaleArchive> {
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > MAX_BYTES)
    throw new OperatorError(`${file} is larger than ${MAX_BYTES / 2 ** 20}MB, which is too much for a report`);
  const { bytes } = await readInputFile(file, MAX_BYTES);
  const archive = archiveSchema.safeParse(parseOrUndefined(new TextDecoder().decode(bytes))).data;
  if (!archive?.claims.every((claim) => claimSchema.safeParse(claim).success))
    throw new OperatorError(`${file} is damaged, or is not a file that "sluice sale archive" wrote`);
  if (archive.sale.name !== name) throw new OperatorError(`${file} is the archive of another sale`);
  return archive as SaleArchive;
}

function parseOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
