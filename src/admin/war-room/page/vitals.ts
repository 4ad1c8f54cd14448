import { html, type TemplateResult } from 'lit-html';
import type { Figures, Latency } from './figures.js';
import { coverage, liveIn } from './fleet.js';
import { count, duration, percent, plural, rate, sum } from './format.js';
import { layerOf, SHOP } from './layers.js';
import { shopTone } from './servers.js';

export function vitals(figures: Figures): TemplateResult {
  const { requests, latency, servers, catalogue } = figures;
  const loads = liveIn(figures).flatMap(({ load }) => load ?? []);
  const total = (key: 'requests' | 'sent' | 'connections') => sum(loads.map((load) => load[key]));
  const all = sum(requests.map(({ last_minute }) => last_minute));
  const spared = sum(requests.filter((series) => layerOf(series) !== SHOP).map(({ last_minute }) => last_minute));
  const sent = sum(servers.map(({ calls }) => sum(Object.values(calls)) - calls.not_sent));
  const failed = sum(servers.map(({ calls }) => calls.server_error + calls.failed + calls.timed_out));
  const { text, isWhole } = coverage(figures);
  const store = catalogue?.up === false ? vital('Store, p99', 'down', 'it does not answer', 'bad') : undefined;
  return html`
    <dl class="vitals">
      ${vital('Requests', `${rate(total('requests'))}/s`, loads.length > 1 || !isWhole ? text : plural(total('connections'), 'connection'), isWhole ? '' : 'warn')}
      ${vital('Kept from the shop', all > 0 ? percent(spared, all) : '–', 'in the last minute')}
      ${vital('Sent to the shop', `${rate(total('sent'))}/s`, failed > 0 ? `${count(failed)} of ${count(sent)} failed in 1 min` : `${count(sent)} in the last minute`, shopTone(figures))}
      ${timing('Shop, p99', latency.shop)}${store ?? timing('Store, p99', latency.store)}${timing('Loop lag, p99', latency.loop)}
    </dl>`;
}

const vital = (term: string, value: string, note: string, tone = '') =>
  html`<div><dt>${term}</dt><dd><b class=${tone}>${value}</b><small>${note}</small></dd></div>`;

const timing = (term: string, latency: Latency | null) =>
  latency
    ? vital(term, duration(latency.p99), `median ${duration(latency.median)} here`)
    : vital(term, '–', 'nothing measured lately');
