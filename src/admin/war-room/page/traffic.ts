import { html, svg, type TemplateResult } from 'lit-html';
import type { Figures, Point } from './figures.js';
import { compact, rate, sum, timeOfDay } from './format.js';
import { colourOf, inOrder, nameOf, SHOP } from './layers.js';
import { hint, panel } from './parts.js';
import { state, update } from './state.js';

/** The chart shows the shortest of these, in minutes, that holds all its points. */
const SPAN_MINUTES = [1, 2, 4, 10];
const MINUTE_MS = 60_000;

// Two bands that are not layers. No plugin's name has a space.
const POLLS = 'polls and checks';
const OWN_CALLS = "Sluice's own calls to the shop";

const ratesOf = ({ rates, polls, own_calls }: Point): Point['rates'] => ({
  ...rates,
  [POLLS]: polls,
  [OWN_CALLS]: own_calls,
});
const heightOf = (point: Point): number => sum(Object.values(ratesOf(point)));
const colourOfBand = (band: string): string =>
  band === POLLS
    ? 'var(--stream)'
    : band === OWN_CALLS
      ? `color-mix(in oklch, ${colourOf(SHOP)} 60%, black)`
      : colourOf(band);

export function traffic({ traffic: all, routes }: Figures): TemplateResult {
  const [first, last] = [all[0], all.at(-1)];
  if (!first || !last) return panel('traffic', 'Traffic', hint('The first figures come within a second.'));
  const span =
    MINUTE_MS *
    (SPAN_MINUTES.find((minutes) => last.at - first.at <= minutes * MINUTE_MS) ?? Math.max(...SPAN_MINUTES));
  const from = last.at - span;
  const points = all.filter(({ at }) => at >= from);
  const counted = [...new Set(points.flatMap(({ rates }) => Object.keys(rates)))];
  const rates = new Map(points.map((point) => [point, ratesOf(point)]));
  const rateAt = (point: Point, layer: string) => rates.get(point)?.[layer] ?? 0;
  const layers = [POLLS, ...inOrder(routes, counted), OWN_CALLS].filter((layer) =>
    points.some((point) => rateAt(point, layer) > 0),
  );
  const top = roundUp(Math.max(...points.map(heightOf)));
  const shown = points.find(({ at }) => at >= (state.cursor ?? Infinity)) ?? last;
  const x = ({ at }: Point) => (1000 * (at - from)) / span;

  // The shop lies at the bottom, as in the funnel.
  const edge = (stack: string[]) =>
    points.map((point) => {
      const height = sum(stack.map((layer) => rateAt(point, layer))) / top;
      return `${x(point).toFixed(1)},${(100 - 100 * height).toFixed(1)}`;
    });
  const bands = layers.map((layer, index) => {
    const outline = [...edge(layers.slice(index)), ...edge(layers.slice(index + 1)).reverse()].join(' ');
    return svg`<polygon points=${outline} .style=${`fill: ${colourOfBand(layer)}`} />`;
  });

  const point = ({ offsetX, currentTarget }: PointerEvent) =>
    update({ cursor: from + (span * offsetX) / (currentTarget as Element).clientWidth });
  const step = ({ target }: Event) => update({ cursor: points[(target as HTMLInputElement).valueAsNumber]?.at });
  const leave = () => update({ cursor: undefined });
  const summary = `${rate(heightOf(shown) - shown.own_calls)} a second at this gateway, at ${timeOfDay(shown.at)}`;

  const body = html`
    <div class="chart">
      <div class="scale" aria-hidden="true">${[top, top / 2, 0].map((value) => html`<span>${compact(value)}</span>`)}</div>
      <div class="plot" @pointermove=${point} @pointerleave=${leave}>
        <svg viewBox="0 0 1000 100" preserveAspectRatio="none" aria-hidden="true">
          <path class="grid" d="M0,0 H1000 M0,50 H1000 M0,100 H1000" />
          ${bands}
          <path class="cursor" d=${state.cursor === undefined ? '' : `M${x(shown)},0 V100`} />
        </svg>
        <input type="range" aria-label="Moment" aria-valuetext=${summary} max=${points.length - 1}
          .value=${String(points.indexOf(shown))} @input=${step} @blur=${leave}>
      </div>
      <div class="times" aria-hidden="true">
        ${[from, from + span / 2, last.at].map((time) => html`<span>${timeOfDay(time)}</span>`)}
      </div>
    </div>
    <ul class="legend">
      ${layers.map((layer) => html`<li><i class="swatch" .style=${`color: ${colourOfBand(layer)}`}></i>${nameOf(layer)} <b>${rate(rateAt(shown, layer))}</b></li>`)}
    </ul>`;
  return panel('traffic', 'Traffic', body, hint(summary));
}

/** To a figure that reads well on an axis, as does its half. */
function roundUp(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return unit * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((factor) => factor * unit >= value) ?? 10);
}
