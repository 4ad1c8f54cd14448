import { html, type TemplateResult } from 'lit-html';
import { address } from './address.js';
import { audit } from './audit.js';
import { config } from './config.js';
import type { Figures } from './figures.js';
import { fleet } from './fleet.js';
import { funnel } from './funnel.js';
import { keys } from './keys.js';
import { searchResults } from './look-up/search.js';
import { sales } from './sales/cards.js';
import { importView } from './sales/import.js';
import { closeSale, saleView } from './sales/sale.js';
import { saleTable } from './sales/table.js';
import { servers } from './servers.js';
import { switches } from './switches.js';
import { traffic } from './traffic.js';
import { vitals } from './vitals.js';

// Where each panel goes. To add one, write a function of the figures that returns `panel(...)`, and list it here.

type Panel = (figures: Figures) => unknown;

const pair =
  (...panels: Panel[]): Panel =>
  (figures) =>
    html`<div class="pair">${panels.map((panel) => panel(figures))}</div>`;

/** The narrow column, which comes first on a phone. */
const CONTROLS: Panel[] = [servers, sales, switches];

/** The wide column. */
const FLOW: Panel[] = [funnel, traffic, fleet, pair(keys, config)];

const overview: Panel = (figures) => html`
  ${vitals(figures)}
  <div class="column controls">${CONTROLS.map((panel) => panel(figures))}</div>
  <div class="column flow">${FLOW.map((panel) => panel(figures))}</div>`;

/** The views beside the overview, by the first part of their address. */
const VIEWS = new Map<string, Panel>([
  ['sales', saleTable],
  ['import', importView],
  ['audit', audit],
  ['find', searchResults],
]);

export function board(figures: Figures, stale: boolean): TemplateResult {
  const { view, sale } = address();
  if (!sale) closeSale();
  const draw = sale ? () => saleView(sale, figures) : (VIEWS.get(view) ?? overview);
  return html`<main class="${draw === overview ? '' : 'view'} ${stale ? 'stale' : ''}" tabindex="-1">${draw(figures)}</main>`;
}
