import { html, nothing, type TemplateResult } from 'lit-html';
import { repeat } from 'lit-html/directives/repeat.js';
import { request } from './api.js';
import { firstClick } from './clicks.js';
import type { Figures, Switch } from './figures.js';
import { badge, button, panel } from './parts.js';
import { may } from './state.js';

const onOff = (on: boolean) => (on ? 'on' : 'off');

export function switches({ switches }: Figures): unknown {
  if (!switches?.length) return nothing;
  return panel('switches', 'Switches', html`<ul class="rows">${repeat(switches, ({ name }) => name, row)}</ul>`);
}

function row({ name, on, file, source }: Switch): TemplateResult {
  const path = `v1/switches/${encodeURIComponent(name)}`;
  const flip = () => request({ method: 'PUT', path, body: { on: !on }, done: `Switched ${name} ${onOff(!on)}.` });
  const toggle = html`
    <button type="button" role="switch" aria-label=${name} aria-checked=${on} @click=${firstClick(flip)}>${onOff(on)}</button>`;
  const overridden = source === 'admin';
  return html`
    <li>
      <span>${name}${overridden ? html`<small>Overrides the file, which says ${onOff(file)}</small>` : nothing}</span>
      ${overridden ? button('Reset', name, { method: 'DELETE', path, done: `${name} follows the file again.` }) : nothing}
      ${may('operate') ? toggle : badge(onOff(on), on ? 'good' : 'plain')}
    </li>`;
}
