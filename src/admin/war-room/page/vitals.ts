import { html, type TemplateResult } from 'lit-html';
import type { Figures, Latency } from './figures.js';
import { count, duration, percent, plural, rate, sum } from './format.js';
import { SHOP } from './layers.js';
import { totalOf } from './traffic.js';

export function vitals({ traffic, requests, latency, connections }: Figures): TemplateResult {
  const now = traffic.at(-1) ?? { at: 0, rates: {} };
  const all = sum(requests.map(({ last_minute }) => last_minute));
  const spared = sum(requests.filter(({ plugin }) => plugin !== SHOP).map(({ last_minute }) => last_minute));
  return html`
    <dl class="vitals">
      ${vital('Requests', `${rate(totalOf(now))}/s`, plural(connections, 'connection'))}
      ${vital('Kept from the shop', all > 0 ? percent(spared, all) : '–', 'in the last minute')}
      ${vital('Reaching the shop', `${rate(now.rates[SHOP] ?? 0)}/s`, `${count(all - spared)} in the last minute`)}
      ${timing('Shop, p99', latency.shop)}${timing('Store, p99', latency.store)}${timing('Loop lag, p99', latency.loop)}
    </dl>`;
}

const vital = (term: string, value: string, note: string) =>
  html`<div><dt>${term}</dt><dd><b>${value}</b><small>${note}</small></dd></div>`;

const timing = (term: string, latency: Latency | null) =>
  latency
    ? vital(term, duration(latency.p99), `median ${duration(latency.median)}`)
    : vital(term, '–', 'no recent calls');
