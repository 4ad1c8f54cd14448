import pLimit from 'p-limit';
import { z } from 'zod';
import { inTurns } from '../../ledger/catalogue/import/turns.js';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import type { LiveSale } from '../../ledger/client/sale.js';
import type { AdminCall } from '../../sdk/admin.js';
import { AdminProblem, type AdminRoute, readInput } from '../../sdk/index.js';
import { UNAVAILABLE } from '../problems.js';
import { runStep, statusesOf } from '../sales/statuses.js';
import type { CampaignProgress } from './page/sales/answers.js';

/** One request begins no batch after this long, and leaves the other sales to the next. */
const WORK_MS = 2000;
const BATCH_SIZE = 32;
const STEPS_AT_ONCE = 8;

const query = z.strictObject({ after: z.string().max(200).default('') });

const answer = z.object({
  changed: z.int(),
  unchanged: z.int().describe('Sales that were so already, or have ended'),
  failed: z.array(z.object({ sale: z.string(), reason: z.string() })),
  next: z.string().nullable().describe('Unless it is null, repeat the request with this as `after`'),
});

const NO_CAMPAIGN = new AdminProblem(404, 'not_found', 'No sale belongs to such a campaign.');

async function salesOf(ledger: LiveLedger, campaign: string): Promise<LiveSale[]> {
  if (ledger.unready || ledger.saleClients.catalogue.isOutOfReach) throw UNAVAILABLE;
  const found: LiveSale[] = [];
  for await (const batch of inTurns(ledger.sales))
    found.push(...batch.filter((one) => one.config.campaign === campaign));
  if (found.length === 0) throw NO_CAMPAIGN;
  return found.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Resolves with `ok`, or the reason why the sale may not have changed. */
const pauseSale = (ledger: LiveLedger, sale: LiveSale, paused: boolean): Promise<string> =>
  runStep(ledger, sale, { op: 'pause', paused }).then(
    ({ code }) => code,
    (error: unknown) => (error instanceof AdminProblem ? error.reason : Promise.reject(error)),
  );

async function pauseCampaign(ledger: LiveLedger, name: string, after: string, paused: boolean, call: AdminCall) {
  const end = performance.now() + WORK_MS;
  const left = (await salesOf(ledger, name)).filter((sale) => sale.name > after);
  const changed: string[] = [];
  const progress: Omit<CampaignProgress, 'changed'> = { unchanged: 0, failed: [], next: null };
  // The lists are filled below, so that a request that fails halfway is recorded with what it did.
  call.changed({
    target: `campaign ${name}`,
    after: { [paused ? 'paused' : 'resumed']: changed, failed: progress.failed },
  });
  do {
    const batch = left.splice(0, BATCH_SIZE);
    const statuses = await statusesOf(ledger, batch);
    const due = batch.filter((sale, index) => {
      const status = statuses[index];
      const hasEnded = status?.archived || sale.now() >= (sale.endsAt ?? Infinity);
      return !hasEnded && (status?.frozen || Boolean(status?.paused) !== paused);
    });
    await pLimit(STEPS_AT_ONCE).map(due, async (sale) => {
      const reason = await pauseSale(ledger, sale, paused);
      if (reason === 'ok') changed.push(sale.name);
      else progress.failed.push({ sale: sale.name, reason });
    });
    progress.unchanged += batch.length - due.length;
    progress.next = left.length > 0 ? (batch.at(-1)?.name ?? null) : null;
  } while (left.length > 0 && performance.now() < end);
  return { changed: changed.length, ...progress };
}

/** A campaign has no state of its own: these pause or resume each sale that is in it now. */
export function campaignRoutes(gateway: { readonly ledger: LiveLedger }): AdminRoute[] {
  const route = (action: string, summary: string, paused: boolean): AdminRoute => ({
    ...{ method: 'POST', path: `/v1/campaigns/:name/${action}`, summary, query, answer },
    handle: ({ name = '' }, input, call) =>
      pauseCampaign(gateway.ledger, name, readInput(query, input).after, paused, call),
  });
  return [route('pause', "Pause a campaign's sales", true), route('resume', "Resume a campaign's sales", false)];
}
