import { html, nothing, type TemplateResult } from 'lit-html';
import type { Figures } from './figures.js';
import { coverage } from './fleet.js';
import { count, percent, plural, sum, words } from './format.js';
import { colourOf, inOrder, layerOf, nameOf, SHOP } from './layers.js';
import { badge, hint, panel, swatch } from './parts.js';
import { shopTone } from './servers.js';
import { state, update } from './state.js';

/** In percent of the picture's width, so that a tiny share is still visible. */
const MIN_WIDTH_PERCENT = 0.8;

const PERIODS = [
  ['last_minute', 'Last minute'],
  ['total', 'Since start'],
] as const;

interface FunnelStage {
  layer: string;
  reached: number;
  ended: number;
  outcomes: [outcome: string, count: number][];
}

export function funnel(figures: Figures): TemplateResult {
  const route = figures.routes.find(({ name }) => name === state.route)?.name;
  const stages = stagesOf(figures, route);
  const all = stages[0]?.reached ?? 0;
  const polls = figures.polls[state.period];
  const { text, isWhole } = coverage(figures);
  const table = html`
    <table>
      <thead>
        <tr><th>Layer</th><th class="picture">${count(all)} requests</th><th>Ended here</th><th>Share</th></tr>
      </thead>
      <tbody>${stages.map((stage) => row(stage, all, shopTone(figures)))}</tbody>
    </table>
    ${polls > 0 ? hint(`Not in the funnel: ${plural(polls, 'request')} for Sluice's own addresses, such as a waiting room's polls.`) : nothing}`;
  return panel('funnel', 'Funnel', table, [badge(text, isWhole ? 'plain' : 'warn'), controls(figures, route)]);
}

function stagesOf({ routes, requests }: Figures, only: string | undefined): FunnelStage[] {
  const { period } = state;
  const counted = requests.filter((series) => series[period] > 0 && series.route === (only ?? series.route));
  const chains = routes.filter(({ name }) => name === (only ?? name));
  const layers = counted.map(layerOf);
  let left = sum(counted.map((series) => series[period]));
  return inOrder(chains, layers).map((layer) => {
    const outcomes = new Map<string, number>();
    for (const series of counted.filter((series) => layerOf(series) === layer)) {
      outcomes.set(series.outcome, (outcomes.get(series.outcome) ?? 0) + series[period]);
    }
    const [reached, ended] = [left, sum([...outcomes.values()])];
    left -= ended;
    return { layer, reached, ended, outcomes: [...outcomes].sort(([, a], [, b]) => b - a) };
  });
}

function row(stage: FunnelStage, all: number, tone: string | undefined): TemplateResult {
  const { layer, ended, outcomes } = stage;
  const detail = outcomes.map(
    ([outcome, times]) => `${words(outcome)}${outcomes.length > 1 ? `\u00a0${count(times)}` : ''}`,
  );
  return html`
    <tr class=${ended === 0 ? 'idle' : layer === SHOP ? (tone ?? 'good') : ''}>
      <th scope="row">${swatch(layer)}<b>${nameOf(layer)}</b><small>${detail.join(' · ')}</small></th>
      <td class="picture">${picture(stage, all, layer === SHOP && tone ? `var(--${tone})` : colourOf(layer))}</td>
      <td>${count(ended)}</td>
      <td class="share">${percent(ended, all)}</td>
    </tr>`;
}

/** The stream narrows from what reached the layer to what passed it. What the layer ended is in its colour. */
function picture({ layer, reached, ended }: FunnelStage, all: number, colour: string): TemplateResult {
  const half = (part: number) => (part > 0 ? Math.max(MIN_WIDTH_PERCENT, (100 * part) / all) / 2 : 0);
  const [top, bottom] = [half(reached), half(reached - ended)];
  const stream = `M${-top},0 C${-top},6 ${-bottom},4 ${-bottom},10 H${bottom} C${bottom},4 ${top},6 ${top},0 Z`;
  return html`
    <svg viewBox="-50 0 100 10" preserveAspectRatio="none" role="img" aria-label="${count(reached)} got this far">
      <path d="M${-top},0 V10 H${top} V0 Z" .style=${`fill: ${ended > 0 ? colour : 'none'}`} />
      <path class="stream" d=${layer === SHOP ? '' : stream} />
    </svg>`;
}

function controls({ routes }: Figures, chosen: string | undefined): TemplateResult {
  return html`
    <select aria-label="Route" @change=${(event: Event) => update({ route: (event.target as HTMLSelectElement).value })}>
      <option value="" .selected=${chosen === undefined}>All routes</option>
      ${routes.map(({ name }) => html`<option value=${name} .selected=${name === chosen}>${name}</option>`)}
    </select>
    <div class="choice" role="group" aria-label="Period">
      ${PERIODS.map(
        ([period, label]) => html`
          <button type="button" aria-pressed=${state.period === period} @click=${() => update({ period })}>${label}</button>`,
      )}
    </div>`;
}
