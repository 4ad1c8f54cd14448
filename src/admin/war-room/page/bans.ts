import { html, nothing, type TemplateResult } from 'lit-html';
import { repeat } from 'lit-html/directives/repeat.js';
import { call } from './api.js';
import type { BanFigures, Figures } from './figures.js';
import { count, timeOfDay } from './format.js';
import { nameOfKey } from './limit-key.js';
import { button, hint } from './parts.js';
import { update } from './state.js';

/** As many as `/v1/bans` gives. */
const MAX_SEARCHED = 10_000;
const PAGE_SIZE = 50;
/** The long list is read again when the bans change, but not more often than this. */
const REREAD_MS = 1000;

type BanListing = NonNullable<Figures['bans']>;

/** Set while all bans are shown, and not only the newest, which come with every poll. */
let everyBan: { bans?: BanFigures[]; text: string; page: number; readFor?: string; failed?: boolean } | undefined;
let mayReadAt = 0;

async function keepCurrent(list: NonNullable<typeof everyBan>, { bans, total }: BanListing): Promise<void> {
  const version = `${total} ${bans[0]?.id}`;
  if (list.readFor === version || Date.now() < mayReadAt) return;
  mayReadAt = Infinity;
  const answer = await call<BanListing>('GET', `v1/bans?limit=${MAX_SEARCHED}`).catch(() => undefined);
  mayReadAt = Date.now() + REREAD_MS;
  Object.assign(list, { failed: !answer }, answer && { bans: answer.bans, readFor: version });
  update({});
}

function show(list: typeof everyBan): void {
  everyBan = list;
  update({});
}

export function banList(newest: Figures['bans']): unknown {
  if (!newest?.total) return nothing;
  const toggle = (label: string, list: typeof everyBan) =>
    html`<button type="button" @click=${() => show(list)}>${label}</button>`;
  if (everyBan) {
    void keepCurrent(everyBan, newest);
    return html`<h3>Bans ${toggle('Show the newest', undefined)}</h3>${search(everyBan, newest.total)}`;
  }
  const more =
    newest.total > newest.bans.length ? toggle(`Show all ${count(newest.total)}`, { text: '', page: 0 }) : nothing;
  return html`<h3>Bans ${more}</h3><ul class="rows">${repeat(newest.bans, ({ id }) => id, row)}</ul>`;
}

function search(list: NonNullable<typeof everyBan>, total: number): TemplateResult {
  const { bans, text, failed } = list;
  if (!bans || failed) return hint(failed ? 'The bans cannot be read now.' : 'Reading the bans…');
  const found = bans.filter((ban) => `${nameOfKey(ban)} ${ban.id}`.toLowerCase().includes(text.trim().toLowerCase()));
  const page = Math.max(0, Math.min(list.page, Math.ceil(found.length / PAGE_SIZE) - 1));
  const shown = found.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
  const type = ({ target }: Event) => show(Object.assign(list, { text: (target as HTMLInputElement).value, page: 0 }));
  const turn = (label: string, to: number) => html`
    <button type="button" ?disabled=${to < 0 || to * PAGE_SIZE >= found.length}
      @click=${() => show(Object.assign(list, { page: to }))}>${label}</button>`;
  return html`
    <p class="ban-search">
      <input type="search" aria-label="Find a ban" placeholder="Find a ban" @input=${type}>
      <small>${count(found.length)} found</small>${turn('Newer', page - 1)}${turn('Older', page + 1)}
    </p>
    <ul class="rows scrolls">${repeat(shown, ({ id }) => id, row)}</ul>
    ${bans.length === MAX_SEARCHED && total > MAX_SEARCHED ? hint(`Only the newest ${count(MAX_SEARCHED)} are searched.`) : nothing}`;
}

function row(ban: BanFigures): TemplateResult {
  const name = nameOfKey(ban);
  return html`
    <li>
      <code>${name}</code>
      <small>until ${timeOfDay(ban.until)}</small>
      ${button('Lift', name, { method: 'DELETE', path: `v1/bans/${ban.id}`, done: `Lifted the ban of ${name}.` })}
    </li>`;
}
