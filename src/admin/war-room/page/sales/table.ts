import { html, nothing, type TemplateResult } from 'lit-html';
import { repeat } from 'lit-html/directives/repeat.js';
import { address, linkTo, refine, saleLink } from '../address.js';
import { withQuery } from '../api.js';
import type { SaleTrouble } from '../figures.js';
import { atLeast, count, dateAndTime, words } from '../format.js';
import { pager } from '../pager.js';
import { badge, choice, hint, panel, readingNote, stateBadge, type Tone } from '../parts.js';
import { Remote } from '../remote.js';
import { update } from '../state.js';
import type { SaleSort, SaleTablePage, SaleTableRow } from './answers.js';
import { campaignControls } from './campaign.js';

/** The search waits this long for the next key. */
const TYPING_MS = 150;

const TROUBLES: Record<SaleTrouble['kind'], [label: string, tone: Tone]> = {
  frozen: ['frozen', 'bad'],
  refund_due: ['refunds due', 'bad'],
  failed: ['failed orders', 'warn'],
  in_doubt: ['in doubt', 'warn'],
  backlog: ['slow queue', 'warn'],
  store_down: ['no store', 'bad'],
  paused: ['paused', 'warn'],
  file_stock: ["file's stock differs", 'warn'],
};

const COLUMNS: [sort: SaleSort, label: string, isNumber?: boolean][] = [
  ['name', 'Sale'],
  ['state', 'State'],
  ['trouble', 'Trouble'],
  ['available', 'Left', true],
  ['sold', 'Sold', true],
  ['in_doubt', 'In doubt', true],
  ['starts_at', 'Starts'],
];

const table = new Remote<SaleTablePage>();
/** It stays on the screen while the next is read, so that no control loses the focus. */
let lastPage: SaleTablePage | undefined;
/** It is not in the address, in case a buyer's id is pasted into the wrong box. */
let text = '';
let typingTimer: number | undefined;

const filter = (patch: Record<string, string>) => refine({ ...patch, page: '' });

function type({ target }: Event): void {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => {
    text = (target as HTMLInputElement).value;
    if (address().view === 'sales' && !address().sale) filter({});
    update();
  }, TYPING_MS);
}

export function saleTable(): TemplateResult {
  const { state, campaign, trouble, sort, order, page } = address().query;
  const answer = table.get(withQuery('war-room/sales', { text, state, campaign, trouble, sort, order, page }));
  lastPage = answer.value ?? lastPage;
  const inCampaign = campaign && lastPage && new Map(Object.entries(lastPage.campaigns)).get(campaign);
  const body = html`
    ${filters(lastPage)}${inCampaign ? campaignControls(campaign, inCampaign) : nothing}
    ${answer.failure || !lastPage ? readingNote(answer) : nothing}
    <div aria-busy=${!answer.value}>${lastPage && (answer.value || !answer.failure) ? rows(lastPage) : nothing}</div>`;
  return panel('sale-table', 'Sales', body, lastPage && hint(`${count(lastPage.total)} in all`));
}

function filters(page: SaleTablePage | undefined): TemplateResult {
  const { state = '', campaign = '', trouble = '' } = address().query;
  // What is chosen stays on offer even when no sale has it any more.
  const counted = (counts: Record<string, number> = {}, chosen: string, label = (name: string) => name) =>
    Object.entries({ ...(chosen && { [chosen]: 0 }), ...counts })
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([name, sales]) => [name, `${label(name)} (${count(sales)})`]);
  const troubles = [['any', 'Any trouble'], ...Object.entries(TROUBLES).map(([kind, [label]]) => [kind, label])];
  const campaigns = counted(page?.campaigns, campaign);
  const by = (key: string) => (value: string) => filter({ [key]: value });
  return html`
    <div class="toolbar">
      <input type="search" class="grows" aria-label="Name or SKU" placeholder="Name or SKU" maxlength="200"
        autocomplete="off" .defaultValue=${text} @input=${type}>
      ${choice('Trouble', [['', 'With or without trouble'], ...troubles], trouble, by('trouble'))}
      ${choice('State', [['', 'All states'], ...counted(page?.states, state, words)], state, by('state'))}
      ${campaigns.length > 0 ? choice('Campaign', [['', 'All campaigns'], ...campaigns], campaign, by('campaign')) : nothing}
    </div>`;
}

function heading([key, label, isNumber]: (typeof COLUMNS)[number]): TemplateResult {
  const { sort = 'trouble', order = 'ascending' } = address().query;
  const isDescendingNext = sort === key ? order === 'ascending' : isNumber;
  const click = () => filter({ sort: key, order: isDescendingNext ? 'descending' : '' });
  return html`
    <th class=${isNumber ? 'number' : ''} aria-sort=${sort === key ? order : nothing}>
      <button type="button" @click=${click}>${label}</button>
    </th>`;
}

function rows({ rows, page, offset, matching, total }: SaleTablePage): TemplateResult {
  if (matching === 0) return hint(total === 0 ? 'There are no sales.' : 'No sale matches.');
  const to = (other: number) => () => refine({ page: String(other) });
  const end = offset + rows.length;
  return html`
    <table class="list">
      <thead class="sorts"><tr>${COLUMNS.map(heading)}</tr></thead>
      <tbody>${repeat(rows, ({ name }) => name, row)}</tbody>
    </table>
    ${pager(
      `${count(offset + 1)} to ${count(end)} of ${count(matching)}`,
      ['Previous', page > 1 ? to(page - 1) : undefined],
      ['Next', end < matching ? to(page + 1) : undefined],
    )}`;
}

function troubleBadge({ kind, count: amount, has_more }: SaleTrouble): TemplateResult {
  const [label, tone] = TROUBLES[kind];
  return badge(amount && kind !== 'file_stock' ? `${label}: ${atLeast(count(amount), has_more)}` : label, tone);
}

const row = ({ name, state, campaign, starts_at, troubles, units }: SaleTableRow) => html`
  <tr>
    <th scope="row">
      <a href=${saleLink(name)}>${name}</a>
      ${campaign === null ? nothing : html`<a class="campaign" href=${linkTo('sales', { campaign })} aria-label="Campaign ${campaign}">${campaign}</a>`}
    </th>
    <td>${stateBadge(state)}</td>
    <td class="badges">${troubles.filter(({ kind }) => kind !== state).map(troubleBadge)}</td>
    <td class="number" data-label="left">${units ? html`${count(units.available)} <span class="plain">of ${count(units.total)}</span>` : 'unknown'}</td>
    <td class="number" data-label="sold">${units ? count(units.sold) : '–'}</td>
    <td class="number wide-only">${units ? count(units.in_doubt) : '–'}</td>
    <td data-label=${starts_at === null ? nothing : 'starts'}>${starts_at === null ? nothing : dateAndTime(starts_at)}</td>
  </tr>`;
