import { html, nothing, type TemplateResult } from 'lit-html';
import { count, dateAndTime, plural, sum, words } from '../format.js';
import { hint, panel, readingNote, warning } from '../parts.js';
import { Remote } from '../remote.js';
import { state } from '../state.js';
import type { SaleDetail } from './answers.js';

/** A sale that keeps changing has its timeline read this often. */
const REREAD_MS = 3000;

const FLOWS = ['claimed', 'sold', 'expired', 'released', 'in_doubt', 'failed', 'refund_due', 'refunded'] as const;

type Period = { at: string } & Record<(typeof FLOWS)[number], number>;

interface TimelineAnswer {
  changes: { at: string; type: string; stock: number; automatic: boolean }[];
  period_seconds: number;
  periods: Period[];
  gaps: { reason: string; detail: string }[];
}

/** These are about gateways, and not about the sale. */
const UNSHOWN = ['joined', 'leaving', 'left'];

function changeInWords({ type, stock, automatic }: TimelineAnswer['changes'][number]): string {
  const sentences: Record<string, string> = {
    opened: `Set up with ${plural(stock, 'unit')}`,
    begun: 'First claim',
    restocked: `Stock set to ${count(stock)}`,
    adjusted: `Stock adjusted to ${count(stock)}`,
    all_taken: 'Every unit taken',
    shop_sold_out: 'The shop said that it has run out',
    recovered: automatic ? 'Recovered automatically' : 'Recovered',
  };
  return sentences[type] ?? words(type).replace(/^./, (letter) => letter.toUpperCase());
}

export class TimelinePanel {
  readonly #timeline = new Remote<TimelineAnswer>();
  #asked = { version: '', at: 0 };
  #isPartlyRead = false;

  draw({ name, version }: SaleDetail): TemplateResult {
    const hasNews = version !== this.#asked.version && state.heardAt - this.#asked.at >= REREAD_MS;
    if (hasNews || this.#isPartlyRead) this.#asked = { version, at: state.heardAt };
    const answer = this.#timeline.get(`v1/sales/${encodeURIComponent(name)}/timeline`, this.#asked.at);
    this.#isPartlyRead = answer.value?.gaps.some(({ reason }) => reason === 'out_of_time') === true;
    return panel('timeline', 'Timeline', [readingNote(answer), answer.value && story(answer.value)]);
  }
}

function story(timeline: TimelineAnswer): TemplateResult {
  const { periods, gaps } = timeline;
  const changes = timeline.changes.filter(({ type }) => !UNSHOWN.includes(type)).reverse();
  const details = gaps.map(({ reason, detail }) => (reason === 'out_of_time' ? 'It is still being read.' : detail));
  return html`
    ${gaps.length > 0 ? warning(`This timeline is incomplete. ${details.join(' ')}`) : nothing}
    <div class="story">
      ${periods.length > 0 ? chart(timeline) : hint('No unit has been claimed yet.')}
      <div class="scrolls" tabindex="0" role="group" aria-label="Changes, newest first">
        <ul>${changes.map((one) => html`<li><small>${dateAndTime(one.at)}</small> ${changeInWords(one)}</li>`)}</ul>
      </div>
    </div>`;
}

/** The units that had been claimed, and sold, by each moment. */
function chart({ periods, period_seconds }: TimelineAnswer): TemplateResult {
  const totalOf = (flow: keyof Omit<Period, 'at'>) => sum(periods.map((period) => period[flow]));
  const periodMs = period_seconds * 1000;
  const [from, to] = [Date.parse(periods[0]?.at ?? ''), Date.parse(periods.at(-1)?.at ?? '') + periodMs];
  const top = Math.max(1, totalOf('claimed'), totalOf('sold'));
  const area = (flow: 'claimed' | 'sold') => {
    let units = 0;
    const steps = periods.map((period) => {
      units += period[flow];
      const start = Date.parse(period.at) - from;
      return `H${(100 * start) / (to - from)} L${(100 * (start + periodMs)) / (to - from)},${100 - (100 * units) / top}`;
    });
    return `M0,100 ${steps.join(' ')} V100 Z`;
  };
  const others = FLOWS.slice(2).flatMap((flow) => (totalOf(flow) > 0 ? `${words(flow)} ${count(totalOf(flow))}` : []));
  return html`
    <div>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="Units claimed and sold so far, over time">
        <path class="held" d=${area('claimed')} /><path class="sold" d=${area('sold')} />
      </svg>
      <p class="axis"><small>${dateAndTime(from)}</small><small>${dateAndTime(to)}</small></p>
      <p>
        <i class="swatch held"></i>claimed <b>${count(totalOf('claimed'))}</b>
        <i class="swatch sold"></i>sold <b>${count(totalOf('sold'))}</b>
      </p>
      ${others.length > 0 ? hint(`Units that were at some time: ${others.join(' · ')}`) : nothing}
    </div>`;
}
