import { html, type TemplateResult } from 'lit-html';
import { request } from './api.js';
import { firstClick } from './clicks.js';
import { colourOf } from './layers.js';
import type { Action } from './state.js';

// Templates put every value in as text, so nothing that a buyer or a shop wrote can become markup.

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

/** A line at the top of the page. */
export type Alert = [tone: 'bad' | 'warn', text: string];

export const panel = (name: string, title: string, body: unknown, extra?: unknown): TemplateResult => html`
  <section class="panel ${name}" aria-label=${title}>
    <header><h2>${title}</h2>${extra}</header>
    ${body}
  </section>`;

export const badge = (text: string, tone: Tone): TemplateResult => html`<span class="badge ${tone}">${text}</span>`;

export const hint = (text: string): TemplateResult => html`<p class="hint">${text}</p>`;

export const swatch = (layer: string): TemplateResult =>
  html`<i class="swatch" .style=${`color: ${colourOf(layer)}`}></i>`;

/** `subject` tells a screen reader which of several like buttons this is. */
export const button = (label: string, subject: string, action: Action): TemplateResult =>
  html`<button type="button" aria-label="${label} ${subject}" @click=${firstClick(() => request(action))}>${label}</button>`;
