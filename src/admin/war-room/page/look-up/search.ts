import { html, nothing, type TemplateResult } from 'lit-html';
import { linkTo, saleLink } from '../address.js';
import { call, Refused, whyNot } from '../api.js';
import { dateAndTime, plural, timeOfDay, words } from '../format.js';
import { hint, panel, stateBadge, warning } from '../parts.js';
import { update } from '../state.js';
import { claimInWords, type FoundClaim, placeInWords, type RoomPlace } from './wording.js';

/** A look-up may wait for others, and then search for a few seconds. */
const TIMEOUT_MS = 20_000;
const MAX_ID_LENGTH = 1024;

/** One id may be both an order's and a buyer's, so it is tried as each. */
const KINDS = { orders: 'The order with this id', claims: 'The claim with this id', buyers: 'The buyer with this id' };

interface Found {
  claims: FoundClaim[];
  places?: RoomPlace[];
  bans?: { until: string }[];
  gaps: { reason?: string; detail: string; sales: string[] }[];
}

/** Only in memory, since the id may be a buyer's session. */
let search: { answers?: [title: string, Found][]; at: number } | undefined;

async function lookUp(kind: string, id: string): Promise<Found> {
  try {
    return await call<Found>('GET', `v1/${kind}/${encodeURIComponent(id)}`, undefined, TIMEOUT_MS);
  } catch (error) {
    const isNone = error instanceof Refused && error.status === 404;
    // A shop's mail to its customer writes the order 1042 as #1042.
    if (isNone && kind === 'orders' && /^#[^#]/.test(id)) return lookUp(kind, id.slice(1));
    return { claims: [], gaps: isNone ? [] : [{ detail: whyNot(error), sales: [] }] };
  }
}

async function submit(event: SubmitEvent): Promise<void> {
  event.preventDefault();
  const id = (event.target as HTMLFormElement).querySelector('input')?.value.trim();
  if (!id) return;
  const own: typeof search = { at: Date.now() };
  search = own;
  location.hash = linkTo('find');
  update();
  own.answers = await Promise.all(Object.entries(KINDS).map(async ([kind, title]) => [title, await lookUp(kind, id)]));
  update();
}

/** The field has no name and no autocomplete, so neither a URL nor the browser's history of forms gets the id. */
export const searchBox = (): TemplateResult => html`
  <form role="search" aria-label="Buyers, orders and claims" @submit=${submit}>
    <input type="search" aria-label="Id of a buyer, order or claim" placeholder="Id of a buyer, order or claim"
      autocomplete="off" spellcheck="false" autocapitalize="off" maxlength=${MAX_ID_LENGTH} required>
    <button type="submit">Find</button>
  </form>`;

export function searchResults(): TemplateResult {
  const waiting = search ? 'Searching…' : 'Enter the id of a buyer, an order or a claim in the box above.';
  const body = html`<div aria-live="polite">${search?.answers ? results(search.answers) : hint(waiting)}</div>`;
  return panel('found', 'Where is the order?', body, search && hint(`as of ${timeOfDay(search.at)}`));
}

function results(answers: [string, Found][]): unknown {
  const hits = answers.filter(([, { claims, places, bans }]) => claims.length || places?.length || bans?.length);
  const gaps = answers
    .flatMap(([, { gaps }]) => gaps)
    // An id that has found an order or a claim is not a session's.
    .filter(({ reason }) => reason !== 'maybe_session' || hits.every(([, { claims }]) => claims.length === 0))
    .map(({ detail, sales }) => (sales.length > 0 ? `${detail} (${sales.join(', ')})` : detail));
  const none =
    gaps.length > 0
      ? html`<p>Nothing was found, but there may be something.</p>`
      : html`
          <p>Sluice knows no buyer, order or claim with this id.</p>
          ${hint('An order that was refused, or had no product on sale, leaves no claim. A queued order has no id yet, so search for its buyer. Archived sales may not be searched.')}`;
  return [
    gaps.length > 0 ? warning(`This answer is incomplete. ${[...new Set(gaps)].join(' ')}`) : nothing,
    hits.length > 0 ? hits.map(section) : none,
  ];
}

const section = ([title, { claims, places = [], bans = [] }]: [string, Found]) => html`
  <h3>${title} <span>${plural(claims.length, 'claim')}</span></h3>
  <ul>
    ${bans.map(({ until }) => html`<li class="bad">The buyer is banned until ${dateAndTime(until)}.</li>`)}
    ${places.map((place) => html`<li>${placeInWords(place)}</li>`)}
    ${claims.map(claimItem)}
  </ul>`;

function claimItem(claim: FoundClaim): TemplateResult {
  const { id, sale, state, quantity, order, history, history_complete } = claim;
  const events = history.map(
    ({ at, type }) => html`<li><small>${dateAndTime(at)}</small> ${words(type.replace('claim.', ''))}</li>`,
  );
  return html`
    <li>
      <p>
        ${stateBadge(state)} <b>${plural(quantity, 'unit')} of <a href=${saleLink(sale, { state })}>${sale}</a></b>
        ${order === null ? nothing : html`· order <code>${order}</code>`}
      </p>
      <p class="answer">${claimInWords(claim)}</p>
      <details>
        <summary>History${history_complete ? '' : ' (incomplete)'} of <code>${id}</code></summary>
        <ul>${events}</ul>
      </details>
    </li>`;
}
