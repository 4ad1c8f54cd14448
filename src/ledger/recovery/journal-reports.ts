import { randomUUID } from 'node:crypto';
import { OperatorError } from '../../lib/errors.js';
import type { Scripts } from '../stores/redis/scripts.js';
import { Evidence } from './evidence.js';

// Gateways hand their journals to a recovery through one hash in Redis, the only thing that all of them can reach.
// A report's parts go under INQUIRY:REPORT:NUMBER. Its summary is written last, under INQUIRY:REPORT:cover.

const DROP_BATCH_SIZE = 100;

interface ReportSummary {
  parts: number;
  heard: string[];
}

export async function sendReport(scripts: Scripts, sale: string, inquiry: string, folder: string): Promise<void> {
  const evidence = new Evidence();
  await evidence.addJournal(folder, sale);
  const parts = evidence.parts();
  const summary: ReportSummary = { parts: parts.length, heard: [...evidence.heard] };
  const report = `${inquiry}:${randomUUID()}`;
  for (const [name, value] of [...parts.entries(), ['cover', summary]]) {
    await scripts.redis.hset(scripts.key(sale, 'reports'), `${report}:${name}`, JSON.stringify(value));
  }
}

/** Whether Redis is at `maxmemory`, where it refuses the gateways' reports. */
export async function isOutOfMemory(scripts: Scripts, sale: string): Promise<boolean> {
  const key = scripts.key(sale, 'reports');
  try {
    await scripts.redis.hset(key, 'probe', '');
  } catch (error) {
    if ((error as Error).message.startsWith('OOM')) return true;
    throw error;
  }
  await scripts.redis.hdel(key, 'probe');
  return false;
}

const isCover = (field: string, inquiry: string) => field.startsWith(`${inquiry}:`) && field.endsWith(':cover');

/** The gateways whose journals are in the reports that wait to be collected. */
export async function journalsReported(scripts: Scripts, sale: string, inquiry: string): Promise<string[]> {
  const covers = (await reportFields(scripts, sale)).filter((field) => isCover(field, inquiry));
  const texts = covers.length > 0 ? await scripts.redis.hmget(scripts.key(sale, 'reports'), ...covers) : [];
  return texts.flatMap((text) => (text === null ? [] : (JSON.parse(text) as ReportSummary).heard));
}

export const reportFields = (scripts: Scripts, sale: string): Promise<string[]> =>
  scripts.redis.hkeys(scripts.key(sale, 'reports'));

/** Reports are removed by their fields, so that a caller that was suspended cannot remove those of a later recovery. */
export async function dropReports(scripts: Scripts, sale: string, fields: readonly string[]): Promise<void> {
  for (let from = 0; from < fields.length; from += DROP_BATCH_SIZE)
    await scripts.redis.hdel(scripts.key(sale, 'reports'), ...fields.slice(from, from + DROP_BATCH_SIZE));
}

export async function dropReportsOf(scripts: Scripts, sale: string, inquiry: string): Promise<void> {
  const own = (await reportFields(scripts, sale)).filter((field) => field.startsWith(`${inquiry}:`));
  await dropReports(scripts, sale, own);
}

/** Moves the reports that are complete into `evidence`. */
export async function collectReports(
  scripts: Scripts,
  sale: string,
  inquiry: string,
  evidence: Evidence,
): Promise<void> {
  const key = scripts.key(sale, 'reports');
  const take = async (field: string) => {
    const text = await scripts.redis.hget(key, field);
    if (text === null) throw new OperatorError("a gateway's report was lost on its way; run the command again");
    await scripts.redis.hdel(key, field);
    return JSON.parse(text);
  };
  for (const field of await reportFields(scripts, sale)) {
    if (!isCover(field, inquiry)) continue;
    const summary: ReportSummary = await take(field);
    for (let part = 0; part < summary.parts; part++) evidence.add(await take(field.replace(/cover$/, `${part}`)));
    for (const name of summary.heard) evidence.heard.add(name);
    evidence.answers++;
  }
}
