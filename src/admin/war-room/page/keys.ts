import { html, nothing, type TemplateResult } from 'lit-html';
import { repeat } from 'lit-html/directives/repeat.js';
import { banList } from './bans.js';
import type { Figures, HeavyKey } from './figures.js';
import { count, percent, plural } from './format.js';
import { mayBan, nameOfKey, whomItHits } from './limit-key.js';
import { button, hint, panel } from './parts.js';

const BAN_MINUTES = 10;
const MAX_ROWS = 8;

const rowKey = ({ id, limit }: HeavyKey) => `${id} ${limit}`;

export function keys({ top, bans }: Figures): unknown {
  if (!top) return nothing;
  // Several limits of one route may count a key. The heaviest entry comes first, and has seen all of its requests.
  const rows = top.keys.filter((key, index) => top.keys.findIndex((other) => rowKey(other) === rowKey(key)) === index);
  const table = html`
    <table>
      <thead><tr><th>Key</th><th>Requests</th><th>Refused</th><td></td></tr></thead>
      <tbody>${repeat(rows.slice(0, MAX_ROWS), rowKey, heavyKey)}</tbody>
    </table>`;
  const body = [rows.length > 0 ? table : hint('No key stands out.'), banList(bans)];
  return panel('keys', 'Heaviest keys', body, hint('at this gateway'));
}

function heavyKey(key: HeavyKey): TemplateResult {
  const name = nameOfKey(key);
  const action = button('Ban', name, {
    method: 'POST',
    path: 'v1/bans',
    body: { id: key.id, for: `${BAN_MINUTES}m` },
    done: `Banned ${name}.`,
    ask: {
      title: `Ban ${name} for ${plural(BAN_MINUTES, 'minute')}?`,
      detail: `This hits ${whomItHits(key)}. Every gateway refuses them wherever a limit counts by that key.`,
      yes: 'Ban',
    },
  });
  return html`
    <tr>
      <th scope="row"><code>${name}</code> <small>${key.limit}</small></th>
      <td>${count(key.requests)}</td>
      <td>${percent(Math.min(key.refused, key.requests), key.requests)}</td>
      <td>${mayBan(key) ? action : nothing}</td>
    </tr>`;
}
