import { html, type TemplateResult } from 'lit-html';
import { call, NO_ANSWER, whyNot, withQuery } from '../api.js';
import { count, plural, words } from '../format.js';
import { button } from '../parts.js';
import { type Notice, update } from '../state.js';
import type { CampaignProgress } from './answers.js';

const TIMEOUT_MS = 30_000;
const MAX_NAMED_FAILURES = 5;

type Verb = 'Pause' | 'Resume';

const DETAILS: Record<Verb, string> = {
  Pause:
    'Every gateway refuses new orders for each of them, whatever the table is filtered by. Buyers who hold a unit can still pay. A sale that is added later is not paused.',
  Resume: 'Every gateway takes orders for them again, also for any that were paused one by one.',
};

export function campaignControls(campaign: string, sales: number): TemplateResult {
  const control = (verb: Verb) =>
    button(`${verb} the campaign`, campaign, {
      name: `campaign ${campaign}`,
      run: () => change(campaign, verb, sales),
      ask: { title: `${verb} the ${plural(sales, 'sale')} of ${campaign}?`, detail: DETAILS[verb], yes: verb },
    });
  return html`
    <div class="toolbar">
      <span>The campaign <b>${campaign}</b> has ${plural(sales, 'sale')}.</span>
      <span class="end">${control('Pause')}${control('Resume')}</span>
    </div>`;
}

async function change(campaign: string, verb: Verb, sales: number): Promise<Notice> {
  const path = `v1/campaigns/${encodeURIComponent(campaign)}/${verb.toLowerCase()}`;
  const all: CampaignProgress = { changed: 0, unchanged: 0, failed: [], next: '' };
  let interruption: string | undefined;
  try {
    while (all.next !== null) {
      const done = all.changed + all.unchanged + all.failed.length;
      update({ progress: `${verb} ${campaign}: ${count(done)} of ${plural(sales, 'sale')}. Keep this page open…` });
      const part = await call<CampaignProgress>('POST', withQuery(path, { after: all.next }), undefined, TIMEOUT_MS);
      all.changed += part.changed;
      all.unchanged += part.unchanged;
      all.failed.push(...part.failed);
      all.next = part.next;
    }
  } catch (error) {
    interruption = `It stopped before the end, so do it again. ${whyNot(error, NO_ANSWER)}`;
  }
  const named = all.failed.slice(0, MAX_NAMED_FAILURES).map(({ sale, reason }) => `${sale} (${words(reason)})`);
  const sentences = [
    `${verb}d ${plural(all.changed, 'sale')} of ${campaign}.`,
    all.unchanged > 0 && `Already so, or ended: ${count(all.unchanged)}.`,
    named.length > 0 && `It failed for ${plural(all.failed.length, 'sale')}, such as ${named.join(', ')}.`,
    interruption,
  ];
  return { text: sentences.filter(Boolean).join(' '), failed: named.length > 0 || interruption !== undefined };
}
