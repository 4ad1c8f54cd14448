import { html, nothing, type TemplateResult } from 'lit-html';
import { repeat } from 'lit-html/directives/repeat.js';
import { address, refine } from '../address.js';
import { withQuery } from '../api.js';
import { count, dateAndTime, plural, words } from '../format.js';
import { Cursors } from '../pager.js';
import { button, choice, hint, panel, readingNote, stateBadge } from '../parts.js';
import { Remote } from '../remote.js';
import { may, update } from '../state.js';
import type { ClaimListing, ClaimRow, SaleDetail } from './answers.js';
import { FAILURES } from './cards.js';
import { DOUBT_KINDS, DOUBT_WORDINGS, doubtButtons, refundButton, settleAll } from './doubts.js';

const STATES = ['queued', 'held', 'in_doubt', 'sold', 'expired', 'released', 'failed', 'refund_due', 'refunded'];
const PAGE_SIZES = ['25', '100', '500'];

/** The claims of the sale that is open, a page at a time. */
export class ClaimTable {
  readonly #page = new Remote<ClaimListing>();
  readonly #cursors = new Cursors();
  /** Only claims of the page that is shown, so that nothing is settled unseen. */
  readonly #selected = new Set<string>();
  /** Why each claim could not be settled, the last time that it was tried. */
  readonly #failures = new Map<string, string>();
  #firstState: string | undefined;

  draw({ name, version, stock, refund_due, failed }: SaleDetail): TemplateResult {
    // It is chosen once, so that the list does not change when its last claim is settled.
    this.#firstState ??= stock?.in_doubt ? 'in_doubt' : refund_due ? 'refund_due' : failed ? 'failed' : 'all';
    const { state = this.#firstState, rows = '25' } = address().query;
    const query = { state: state === 'all' ? '' : state, limit: rows, after: this.#cursors.in(`${state} ${rows}`) };
    const path = withQuery(`war-room/sales/${encodeURIComponent(name)}/claims`, query);
    const answer = this.#page.get(path, version);
    const { claims, next } = answer.value ?? {};
    const doubts = may('operate') ? (claims ?? []).filter(({ about }) => about) : [];
    for (const id of this.#selected) if (!doubts.some((claim) => claim.id === id)) this.#selected.delete(id);

    const row = (claim: ClaimRow) => this.#row(claim);
    const table = html`
      <table class="list">
        <thead><tr><th>Claim</th><th>State</th><th class="number">Units</th><th>Claimed</th><th>Order</th><td></td></tr></thead>
        <tbody>${repeat(claims ?? [], ({ id }) => id, row)}</tbody>
      </table>`;
    const none = hint(state === 'all' ? 'There are no claims here.' : `No claim here is ${words(state)}.`);
    const body = [
      readingNote(answer),
      doubts.length > 0 ? this.#bulkControls(doubts) : nothing,
      claims && (claims.length > 0 ? table : none),
      this.#cursors.pager(next, 'Previous', 'Next'),
    ];
    const states = [['all', 'All states'], ...STATES.map((one) => [one, words(one)])];
    const sizes = PAGE_SIZES.map((size) => [size, `${size} a page`]);
    return panel('claims', 'Claims', body, [
      choice('State of the claims', states, state, (state) => refine({ state })),
      choice('Claims on a page', sizes, rows, (rows) => refine({ rows })),
    ]);
  }

  #select(claims: readonly ClaimRow[], isOn: boolean): void {
    for (const { id } of claims) this.#selected[isOn ? 'add' : 'delete'](id);
    update();
  }

  #checkbox(claims: readonly ClaimRow[], label: unknown): TemplateResult {
    const isOn = claims.every(({ id }) => this.#selected.has(id));
    const change = () => this.#select(claims, !isOn);
    return html`<label class="check"><input type="checkbox" .checked=${isOn} @change=${change}>${label}</label>`;
  }

  #bulkControls(doubts: readonly ClaimRow[]): TemplateResult {
    const claims = doubts.filter(({ id }) => this.#selected.has(id));
    const onResult = (id: string, failure?: string) => {
      if (failure) this.#failures.set(id, failure);
      else this.#selected.delete(id);
    };
    const ofKind = (kind: string) => {
      const some = doubts.filter(({ about }) => about === kind);
      return some.length > 0 ? this.#checkbox(some, `${plural(some.length, kind)} in doubt on this page`) : nothing;
    };
    const settle = (label: string, how: 'confirm' | 'release') =>
      button(label, 'the selected claims', claims.length > 0 ? settleAll(how, { claims, onResult }) : undefined);
    return html`
      <div class="toolbar">
        ${DOUBT_KINDS.map(ofKind)}
        <span class="end"><small>${count(claims.length)} selected</small>${settle('Confirm', 'confirm')}${settle('Release', 'release')}</span>
      </div>`;
  }

  #row(claim: ClaimRow): TemplateResult {
    const { id, state, about, quantity, claimed_at, order, failure } = claim;
    const note = about ? DOUBT_WORDINGS[about].question : state === 'failed' && FAILURES[failure ?? ''];
    const refusal = about && this.#failures.get(id);
    const name = html`<code>${id}</code>`;
    return html`
      <tr>
        <th scope="row">${about && may('operate') ? this.#checkbox([claim], name) : name}</th>
        <td>
          ${stateBadge(state)}${note ? html`<small>${note}</small>` : nothing}
          ${refusal ? html`<small class="bad">${refusal}</small>` : nothing}
        </td>
        <td class="number" data-label="units">${count(quantity)}</td>
        <td>${claimed_at && dateAndTime(claimed_at)}</td>
        <td data-label=${order === null ? nothing : 'order'}><code>${order}</code></td>
        <td class="buttons">${about ? doubtButtons({ ...claim, about }) : state === 'refund_due' ? refundButton(claim) : nothing}</td>
      </tr>`;
  }
}
