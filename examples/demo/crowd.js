// The demo's buyers, sent by the code behind `sluice rehearse`.
import { fileURLToPath } from 'node:url';
import { sendCrowd } from '../../dist/src/cli/rehearse/crowd.js';
import { headcount } from '../../dist/src/cli/rehearse/mix.js';
import { readPlan } from '../../dist/src/cli/rehearse/plan.js';
import { describe } from '../../dist/src/cli/rehearse/print.js';
import { rehearse } from '../../dist/src/cli/rehearse/rehearsal.js';

const SALE = 'phone';
const plan = readPlan(fileURLToPath(new URL('plan.yaml', import.meta.url)));

/** Everyone pays, since an unpaid phone would come back only after a quarter of an hour. */
const SHARES = { browsers: 0.1, double_clickers: 0.2, bots: 0.02, non_payers: 0 };

const crowd = (url, buyers, signal) => ({
  url,
  plan,
  kinds: headcount(buyers, SHARES, plan),
  // Both ends of a connection may be in this process, and must fit a limit of 1024 open files.
  concurrency: 150,
  patience: 0,
  timeout: 10 * 60_000,
  signal,
});

/** What `sluice rehearse` would print. */
export const rehearseOn = async ({ url, adminUrl }, buyers, signal) =>
  describe(await rehearse({ ...crowd(url, buyers, signal), admin: [adminUrl] }, SALE));

/** The same crowd without a report, which needs no gateway. */
export const sendBuyers = (url, buyers, signal) => sendCrowd(crowd(url, buyers, signal), SALE);
