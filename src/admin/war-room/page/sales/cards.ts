import { html, nothing, type TemplateResult } from 'lit-html';
import { repeat } from 'lit-html/directives/repeat.js';
import { linkTo, saleLink } from '../address.js';
import type { ClaimFigures, ClaimList, DoubtFigures, Figures, RoomFigures, SaleFigures, Stock } from '../figures.js';
import { atLeast, count, duration, plural, rate, sum, timeOfDay, words } from '../format.js';
import { button, hint, panel, stateBadge } from '../parts.js';
import { DOUBT_WORDINGS, doubtButtons, refundButton } from './doubts.js';

const STATES = ['sold', 'held', 'in_doubt', 'available'] as const;

export const sales = (figures: Figures): TemplateResult => html`${otherSales(figures)}${salePanels(figures)}`;

function otherSales({ sales, catalogue }: Figures): unknown {
  if (catalogue && !catalogue.known) return panel('sale', 'Sales', hint('The catalogue has not been read yet.'));
  const { others = {}, troubled = 0 } = catalogue ?? {};
  const total = sum(Object.values(others));
  if (total + troubled === 0) return sales.length > 0 ? nothing : panel('sale', 'Sales', hint('There are no sales.'));
  const states = Object.entries(others).sort(([a], [b]) => a.localeCompare(b));
  const body = html`
    <p class="headline"><b>${count(total)}</b> ${sales.length > 0 ? 'more than those below' : 'with none active'}</p>
    <dl class="facts">${states.map(([state, number]) => fact(words(state), count(number)))}</dl>
    ${troubled > 0 ? more(linkTo('sales', { trouble: 'any' }), `${plural(troubled, 'more sale')} in need of attention`) : nothing}`;
  return panel('sale', 'Other sales', body, nothing, linkTo('sales'));
}

const more = (link: string, text: string) => html`<a class="more" href=${link}>${text}</a>`;

/** Rows with buttons are keyed, so that the focus never passes from one sale or claim to another. */
function salePanels(figures: Figures): unknown {
  const card = (sale: SaleFigures) =>
    saleCard(sale, figures, [doubts(sale), refundsDue(sale), failedOrders(sale)], saleLink(sale.name));
  return repeat(figures.sales, ({ name }) => name, card);
}

/** Where the sale's claims are listed beside it, the card only counts those that need attention. */
export function saleCard(sale: SaleFigures, { rooms, now }: Figures, claims: unknown = unserved(sale), link?: string) {
  const { name, state, stock } = sale;
  const room = rooms?.find((room) => room.sale === name);
  const body = stock
    ? html`${units(sale, stock, now)}${room && waitingRoom(room)}${sale.has_queued ? queue(sale, stock) : nothing}${claims}`
    : unknownStock(sale);
  return panel('sale', `Sale: ${name}`, body, html`${stateBadge(state)}${stock && pause(name, stock)}`, link);
}

function unserved({ name, refund_due, failed }: SaleFigures): unknown {
  const line = (title: string, state: string, list: ClaimList | null) =>
    list &&
    html`<h3><a href=${saleLink(name, { state })}>${title}</a> <span>${atLeast(count(list.count), list.has_more)}</span></h3>`;
  return [line('Refunds due', 'refund_due', refund_due), line('Failed orders', 'failed', failed)];
}

function unknownStock({ state, recovery }: SaleFigures): TemplateResult {
  const frozen = recovery
    ? `It cannot be recovered without you: ${recovery}`
    : 'Orders are refused until it is recovered. If it stays frozen, the log names the command to run.';
  return html`
    <p class="headline"><b>Stock unknown</b></p>
    ${hint(state === 'frozen' ? frozen : 'The store has not answered yet.')}`;
}

function fileStock({ name, file_stock }: SaleFigures, { stock }: Stock): unknown {
  if (file_stock === null) return nothing;
  return html`
    <p class="hint warn">
      The file says <code>stock: ${file_stock}</code>, but ${count(stock)} is in force. If that is right, as
      after a restock or an adjustment, leave it. Only if the shop's total is ${count(file_stock)}, run
      <code>sluice sale restock ${name} ${file_stock}</code>, which undoes both.
    </p>`;
}

function units(sale: SaleFigures, stock: Stock, now: number): TemplateResult {
  const { state, store_up } = sale;
  const wait = state === 'not_started' && stock.starts_at ? (Date.parse(stock.starts_at) - now) / 1000 : 0;
  return html`
    <p class="headline">
      <b>${count(stock.available)}</b> of ${count(stock.total)} left${store_up ? '' : ', when the store last answered'}
      ${wait > 0 ? `· starts in ${duration(Math.ceil(wait))}` : ''}
    </p>
    <div class="bar" aria-hidden="true">
      ${STATES.map((state) => html`<i class=${state} ?hidden=${stock[state] === 0} .style=${`flex: ${stock[state]}`}></i>`)}
    </div>
    <dl class="facts">
      ${STATES.map((state) => fact(html`<i class="swatch ${state}"></i>${words(state)}`, count(stock[state])))}
    </dl>
    ${fileStock(sale, stock)}`;
}

const fact = (term: unknown, value: string) => html`<div><dt>${term}</dt><dd>${value}</dd></div>`;

const waitingRoom = (room: RoomFigures) => html`
  <h3>Waiting room</h3>
  <dl class="facts">
    ${fact('waiting', count(room.waiting))}${fact('admitted', count(room.admitted))}${fact('rate', `${rate(room.rate)}/s`)}
  </dl>`;

const queue = ({ oldest_queued }: SaleFigures, { queued }: Stock) => html`
  <h3>
    Order queue
    <span>${queued > 0 ? `${plural(queued, 'order')}, the oldest for ${duration(oldest_queued)}` : 'empty'}</span>
  </h3>`;

function pause(name: string, { paused }: Stock): unknown {
  const [verb, detail] = paused
    ? ['Resume', 'Every gateway takes orders again.']
    : ['Pause', 'Every gateway refuses new orders. Buyers who hold a unit can still pay.'];
  return button(verb, name, {
    method: 'POST',
    path: `v1/sales/${encodeURIComponent(name)}/${verb.toLowerCase()}`,
    done: `${verb}d ${name}.`,
    ask: { title: `${verb} ${name}?`, detail, yes: verb },
  });
}

function doubts({ name, doubts, stock }: SaleFigures): unknown {
  if (!stock?.in_doubt) return nothing;
  if (!doubts) return hint('The store cannot list the claims in doubt now.');
  const unlisted = stock.in_doubt - sum(doubts.map(({ quantity }) => quantity));
  return html`
    <h3>In doubt <span>Look each one up in the shop</span></h3>
    <ul class="rows doubts">${repeat(doubts, ({ id }) => id, doubt)}</ul>
    ${unlisted > 0 ? more(saleLink(name, { state: 'in_doubt' }), `${plural(unlisted, 'more unit')} in doubt`) : nothing}`;
}

export const FAILURES: Record<string, string> = {
  tries: 'out of tries',
  age: 'waited too long',
  lost: 'its request was lost',
};

const claimRow = ({ id, quantity, claimed_at, order }: ClaimFigures, note?: string, buttons?: unknown) => {
  const facts = [note, plural(quantity, 'unit'), claimed_at && timeOfDay(claimed_at), order && `order ${order}`];
  return html`<li><code>${id}</code><small>${facts.filter(Boolean).join(' · ')}</small>${buttons}</li>`;
};

const doubt = (claim: DoubtFigures) => claimRow(claim, DOUBT_WORDINGS[claim.about].question, doubtButtons(claim));

function claimList(title: string, note: string, list: ClaimList, link: string, row: (claim: ClaimFigures) => unknown) {
  return html`
    <h3>${title}: ${atLeast(count(list.count), list.has_more)} <span>${note}</span></h3>
    <ul class="rows doubts">${repeat(list.oldest, ({ id }) => id, row)}</ul>
    ${list.count > list.oldest.length ? more(link, `All ${title.toLowerCase()}`) : nothing}`;
}

function refundsDue({ name, refund_due: list }: SaleFigures): unknown {
  const row = (claim: ClaimFigures) => claimRow(claim, undefined, refundButton(claim));
  return (
    list && claimList('Refunds due', 'Paid when no unit was left', list, saleLink(name, { state: 'refund_due' }), row)
  );
}

function failedOrders({ name, failed: list }: SaleFigures): unknown {
  const row = (claim: ClaimFigures) => claimRow(claim, FAILURES[claim.failure ?? '']);
  return list && claimList('Failed orders', 'Never reached the shop', list, saleLink(name, { state: 'failed' }), row);
}
