import { html, nothing, type TemplateResult } from 'lit-html';
import { address, linkTo } from './address.js';
import type { Figures } from './figures.js';
import { searchBox } from './look-up/search.js';
import { signOut } from './session.js';
import { may, state } from './state.js';

export function navigation({ caller }: Figures): TemplateResult {
  const tab = (view: string, label: string) =>
    html`<a href=${linkTo(view)} aria-current=${address().view === view ? 'page' : nothing}>${label}</a>`;
  return html`
    <nav aria-label="War room">
      <div class="tabs">
        ${tab('', 'Overview')}${tab('sales', 'Sales')}${may('admin') ? tab('import', 'Import') : nothing}
        ${tab('audit', 'Audit')}
      </div>
      ${searchBox()}
      <p class="caller">
        <span><b>${caller.name}</b> <small>role: ${caller.role}</small></span>
        ${state.token === undefined ? nothing : html`<button type="button" @click=${signOut}>Sign out</button>`}
      </p>
    </nav>`;
}
