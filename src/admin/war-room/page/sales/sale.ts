import { html, nothing, type TemplateResult } from 'lit-html';
import { repeat } from 'lit-html/directives/repeat.js';
import { linkTo } from '../address.js';
import type { Figures } from '../figures.js';
import { dateAndTime } from '../format.js';
import { panel, readingNote } from '../parts.js';
import { Remote } from '../remote.js';
import type { SaleDetail } from './answers.js';
import { saleCard } from './cards.js';
import { ClaimTable } from './claims.js';
import { restock } from './restock.js';
import { TimelinePanel } from './timeline.js';

const open = (name: string) => ({
  name,
  detail: new Remote<SaleDetail>(),
  timeline: new TimelinePanel(),
  claims: new ClaimTable(),
});

let opened: ReturnType<typeof open> | undefined;

/** The next sale that is opened, even the same one, begins with nothing read or selected. */
export function closeSale(): void {
  opened = undefined;
}

export function saleView(name: string, figures: Figures): unknown {
  if (opened?.name !== name) opened = open(name);
  const { detail, timeline, claims } = opened;
  const answer = detail.get(`war-room/sales/${encodeURIComponent(name)}`);
  const { value: sale, failure } = answer;
  if (!sale) return panel('sale', `Sale: ${name}`, readingNote(answer));
  const view = html`
    ${failure ? readingNote(answer) : nothing}
    <div class="one-sale">
      <div class="column">${saleCard(sale, figures)}${restock(name, sale.stock)}${settings(sale)}</div>
      <div class="column">${timeline.draw(sale)}${claims.draw(sale)}</div>
    </div>`;
  // The key keeps a figure that was typed for one sale from staying in the form of another.
  return repeat(
    [view],
    () => name,
    (view) => view,
  );
}

function settings({ settings }: SaleDetail): TemplateResult {
  const shown = (key: string, value: string) => {
    if (key === 'campaign') return html`<a href=${linkTo('sales', { campaign: value })}>${value}</a>`;
    return key.endsWith('_at') ? dateAndTime(value) : value;
  };
  const lines = settings.map(([key, value]) => (value ? html`<dt>${key}</dt><dd>${shown(key, value)}</dd>` : nothing));
  return panel('settings', 'Settings', html`<dl>${lines}</dl>`);
}
