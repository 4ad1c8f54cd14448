import { html, type TemplateResult } from 'lit-html';
import { config } from './config.js';
import type { Figures } from './figures.js';
import { fleet } from './fleet.js';
import { funnel } from './funnel.js';
import { keys } from './keys.js';
import { sales } from './sales.js';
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

export const board = (figures: Figures, stale: boolean): TemplateResult => html`
  <main class=${stale ? 'stale' : ''}>
    ${vitals(figures)}
    <div class="column controls">${CONTROLS.map((panel) => panel(figures))}</div>
    <div class="column flow">${FLOW.map((panel) => panel(figures))}</div>
  </main>`;
