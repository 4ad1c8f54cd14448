import { html, nothing, type TemplateResult } from 'lit-html';
import { address, refine } from './address.js';
import { withQuery } from './api.js';
import { dateAndTime, words } from './format.js';
import { Cursors } from './pager.js';
import { badge, hint, panel, readingNote, warning } from './parts.js';
import { Remote } from './remote.js';
import { state } from './state.js';

const PAGE_SIZE = 25;
const REREAD_MS = 5000;
/** A longer account of a change is folded away. */
const MAX_UNFOLDED_LENGTH = 160;

interface AuditRow extends Record<'id' | 'at' | 'who' | 'via' | 'gateway' | 'action', string> {
  role: string | null;
  target: string | null;
  ok: boolean;
  error?: string;
  before: unknown;
  after: unknown;
}

const log = new Remote<{ entries: AuditRow[]; next: string | null; complete: boolean }>();
const cursors = new Cursors();

export function audit(): TemplateResult {
  const routine = String(address().query.routine === 'true');
  const path = withQuery('v1/audit', { limit: PAGE_SIZE, routine, after: cursors.in(routine) });
  const answer = log.get(path, Math.floor(state.heardAt / REREAD_MS));
  const { entries, next, complete } = answer.value ?? {};
  const table = html`
    <table class="list">
      <thead><tr><th>When</th><th>Who</th><th>What</th><th>Change</th></tr></thead>
      <tbody>${entries?.map(row)}</tbody>
    </table>`;
  const body = [
    readingNote(answer),
    complete === false ? warning("The fleet's log cannot be read now, so entries may be missing.") : nothing,
    entries && (entries.length > 0 ? table : hint('Nothing has been changed yet.')),
    cursors.pager(next, 'Newer', 'Older'),
  ];
  const toggle = html`
    <label class="check">
      <input type="checkbox" .checked=${routine === 'true'} @change=${() => refine({ routine: routine === 'true' ? '' : 'true' })}>
      Also what programs do for each order
    </label>`;
  return panel('audit', 'Audit log', body, toggle);
}

function row({ at, who, role, via, gateway, action, target, ok, error, before, after }: AuditRow): TemplateResult {
  const change = differences(before, after).join('\n');
  const text = html`<code>${change}</code>`;
  return html`
    <tr>
      <th scope="row">${dateAndTime(at)}</th>
      <td><b>${who}</b><small>${[role, `by ${via}`, gateway].filter(Boolean).join(' · ')}</small></td>
      <td>${target} ${ok ? nothing : badge(`failed: ${words(error ?? 'unknown')}`, 'bad')}<small>${action}</small></td>
      <td class="change">${change.length > MAX_UNFOLDED_LENGTH ? html`<details><summary>Show the change</summary>${text}</details>` : text}</td>
    </tr>`;
}

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

function textOf(value: unknown): string {
  if (Array.isArray(value)) return value.map(textOf).join(', ');
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** A line such as `stock: 10 → 20` for each member that differs. */
function differences(before: unknown, after: unknown, label = ''): string[] {
  const [was, is] = [before ?? {}, after ?? {}];
  if (isRecord(was) && isRecord(is)) {
    const keys = new Set([...Object.keys(was), ...Object.keys(is)]);
    return [...keys].flatMap((key) => differences(was[key], is[key], `${label}${key}: `));
  }
  const [from, to] = [textOf(before ?? ''), textOf(after ?? '')];
  if (from === to) return [];
  return [from ? `${label}${from} → ${to || 'none'}` : label + to];
}
