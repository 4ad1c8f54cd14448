import { html, nothing, type TemplateResult } from 'lit-html';
import { repeat } from 'lit-html/directives/repeat.js';
import type { ClaimFigures, ClaimList, DoubtFigures, Figures, RoomFigures, SaleFigures, Stock } from './figures.js';
import { atLeast, count, duration, plural, rate, sum, timeOfDay, words } from './format.js';
import { badge, button, hint, panel, type Tone } from './parts.js';

const STATES = ['sold', 'held', 'in_doubt', 'available'] as const;
const TONES: Record<string, Tone> = { open: 'good', paused: 'warn', all_held: 'warn', frozen: 'bad', unknown: 'bad' };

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
    ${troubled > 0 ? hint(`No room for ${plural(troubled, 'more sale')} in need of attention.`) : nothing}`;
  return panel('sale', 'Other sales', body);
}

/** Rows with buttons are keyed, so that the focus never passes from one sale or claim to another. */
function salePanels({ sales, rooms, now }: Figures): unknown {
  return repeat(
    sales,
    ({ name }) => name,
    (sale) => {
      const { name, state, stock } = sale;
      const room = rooms?.find((room) => room.sale === name);
      const body = stock
        ? html`${units(sale, stock, now)}${room && waitingRoom(room)}${queue(sale, stock)}${doubts(sale, stock)}
            ${refundsDue(sale.refund_due)}${failedOrders(sale.failed)}`
        : unknownStock(sale);
      const extra = html`${badge(words(state), TONES[state] ?? 'plain')}${stock && pause(name, stock)}`;
      return panel('sale', `Sale: ${name}`, body, extra);
    },
  );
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
      The file says <code>stock: ${file_stock}</code>, but ${count(stock)} is in force. To use the file's, run
      <code>sluice sale restock ${name} ${file_stock}</code>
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

function pause(name: string, { paused }: Stock): TemplateResult {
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

function doubts({ doubts }: SaleFigures, { in_doubt }: Stock): unknown {
  if (in_doubt === 0) return nothing;
  if (!doubts) return hint('The store cannot list the claims in doubt now.');
  const unlisted = in_doubt - sum(doubts.map(({ quantity }) => quantity));
  return html`
    <h3>In doubt <span>Look each one up in the shop</span></h3>
    <ul class="rows doubts">${repeat(doubts, ({ id }) => id, doubt)}</ul>
    ${unlisted > 0 ? hint(`These are the oldest. Claims of ${plural(unlisted, 'more unit')} follow.`) : nothing}`;
}

const DOUBT_WORDINGS = {
  order: {
    question: 'Did the shop take the order?',
    confirm: (id: string) => `Do this if the shop has an order for ${id}.`,
    release: (id: string) => `If the shop has an order for ${id}, this oversells.`,
  },
  payment: {
    question: 'Did the payment go through?',
    confirm: (id: string) =>
      `Do this if the payment for ${id} went through. An order that still waits for its payment is not enough.`,
    release: (id: string) => `If the payment for ${id} went through, this oversells.`,
  },
};

const FAILURES: Record<string, string> = {
  tries: 'out of tries',
  age: 'waited too long',
  lost: 'its request was lost',
};

const claimRow = ({ id, quantity, claimed_at, order }: ClaimFigures, note?: string, buttons?: unknown) => {
  const facts = [note, plural(quantity, 'unit'), claimed_at && timeOfDay(claimed_at), order && `order ${order}`];
  return html`<li><code>${id}</code><small>${facts.filter(Boolean).join(' · ')}</small>${buttons}</li>`;
};

function doubt(claim: DoubtFigures): TemplateResult {
  const { id } = claim;
  const { question, confirm, release } = DOUBT_WORDINGS[claim.about];
  const settle = (label: string, how: string, title: string, detail: string) =>
    button(label, id, {
      method: 'POST',
      path: `v1/claims/${encodeURIComponent(id)}/${how}`,
      done: `${label}: ${id}.`,
      ask: { title, detail, yes: label },
    });
  return claimRow(claim, question, [
    settle('Confirm', 'confirm', 'Count it as sold?', confirm(id)),
    settle('Release', 'release', 'Put it back on sale?', release(id)),
  ]);
}

function claimList(title: string, note: string, list: ClaimList, row: (claim: ClaimFigures) => unknown) {
  return html`
    <h3>${title}: ${atLeast(count(list.count), list.has_more)} <span>${note}</span></h3>
    <ul class="rows doubts">${repeat(list.oldest, ({ id }) => id, row)}</ul>
    ${list.count > list.oldest.length ? hint('These are the oldest.') : nothing}`;
}

function refundsDue(list: ClaimList | null): unknown {
  const refunded = ({ id }: ClaimFigures) =>
    button('Refunded', id, {
      method: 'POST',
      path: `v1/claims/${encodeURIComponent(id)}/release`,
      body: { refund: true },
      done: `Noted the refund of ${id}.`,
      ask: {
        title: 'Has the buyer been refunded?',
        detail: `Refund ${id} in the shop first. Sluice only notes it, and moves no money.`,
        yes: 'Refunded',
      },
    });
  const row = (claim: ClaimFigures) => claimRow(claim, undefined, refunded(claim));
  return list ? claimList('Refunds due', 'Paid when no unit was left', list, row) : nothing;
}

function failedOrders(list: ClaimList | null): unknown {
  const row = (claim: ClaimFigures) => claimRow(claim, FAILURES[claim.failure ?? '']);
  return list ? claimList('Failed orders', 'Never reached the shop', list, row) : nothing;
}
