import { html, nothing } from 'lit-html';
import type { Figures } from './figures.js';
import { count, timeOfDay } from './format.js';
import { badge, hint, panel } from './parts.js';

const MAX_LINES = 10;

export function config({ config }: Figures): unknown {
  if (!config) return nothing;
  const { file, hash, loaded_at, last_reload: reload } = config;
  const body = html`
    <p><code title=${file}>${file.split(/[\\/]/).at(-1)}</code> <small>${hash}, serving since ${timeOfDay(loaded_at)}</small></p>
    ${hint(reload ? `Last reload at ${timeOfDay(reload.at)} (${reload.trigger}).` : 'It has not been reloaded.')}
    ${reload && [lines('Errors', reload.errors), lines('Needs a restart', reload.needs_restart), lines('Not in force', reload.conflicts ?? []), lines('Changes', reload.changes)]}`;
  const result = reload && (reload.ok ? badge('reloaded', 'good') : badge('reload failed', 'bad'));
  return panel('config', 'Config', body, result);
}

function lines(title: string, all: string[]): unknown {
  if (all.length === 0) return nothing;
  return html`
    <h3>${title} <span>${all.length > MAX_LINES ? `${MAX_LINES} of ${count(all.length)}; see the log` : ''}</span></h3>
    <ul class="lines">${all.slice(0, MAX_LINES).map((line) => html`<li><code>${line}</code></li>`)}</ul>`;
}
