import { html, nothing, type TemplateResult } from 'lit-html';
import { repeat } from 'lit-html/directives/repeat.js';
import { request } from './api.js';
import { firstClick } from './clicks.js';
import { words } from './format.js';
import { colourOf } from './layers.js';
import type { RemoteAnswer } from './remote.js';
import { type Action, may } from './state.js';

// Templates put every value in as text, so nothing that a buyer or a shop wrote can become markup.

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

/** A line at the top of the page. */
export type Alert = [tone: 'bad' | 'warn', text: string];

/** With `link`, the title leads there. */
export const panel = (
  name: string,
  title: string,
  body: unknown,
  extra?: unknown,
  link?: string,
): TemplateResult => html`
  <section class="panel ${name}" aria-label=${title}>
    <header><h2>${link ? html`<a href=${link}>${title}</a>` : title}</h2>${extra}</header>
    ${body}
  </section>`;

export const badge = (text: string, tone: Tone): TemplateResult => html`<span class="badge ${tone}">${text}</span>`;

/** Of the states of sales and of claims. */
const STATE_TONES: Record<string, Tone> = {
  ...{ open: 'good', paused: 'warn', all_held: 'warn', frozen: 'bad', unknown: 'bad' },
  ...{ sold: 'good', in_doubt: 'warn', failed: 'warn', refund_due: 'bad' },
};

export const stateBadge = (state: string): TemplateResult => badge(words(state), STATE_TONES[state] ?? 'plain');

export const warning = (text: string): TemplateResult => html`<p class="warning">${text}</p>`;

/** Says why an answer is missing or old, if it is. */
export function readingNote({ value, failure }: RemoteAnswer<unknown>): unknown {
  if (failure) return warning(value ? `${failure} This is what was last read.` : failure);
  return value ? nothing : hint('Reading…');
}

export const hint = (text: string): TemplateResult => html`<p class="hint">${text}</p>`;

export const swatch = (layer: string): TemplateResult =>
  html`<i class="swatch" .style=${`color: ${colourOf(layer)}`}></i>`;

/** Each option is its value and its text. */
export function choice(label: string, options: string[][], chosen: string, choose: (value: string) => void) {
  const option = ([value, text]: string[]) =>
    html`<option value=${value} .selected=${value === chosen}>${text}</option>`;
  return html`
    <select aria-label=${label} @change=${({ target }: Event) => choose((target as HTMLSelectElement).value)}>
      ${repeat(options, ([value]) => value, option)}
    </select>`;
}

/**
 * A button that changes something, which a token that may only read does not get. `subject` tells a screen reader which
 * of several like buttons this is. Without an action, it is shown as unavailable.
 */
export function button(label: string, subject: string, action: Action | undefined): unknown {
  if (!may('operate')) return nothing;
  const click = firstClick(() => action && request(action));
  return html`<button type="button" aria-label="${label} ${subject}" aria-disabled=${!action} @click=${click}>${label}</button>`;
}
