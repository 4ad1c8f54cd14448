import { type Html, html } from '../../../sdk/pages/html.js';
import { number, span } from './format.js';
import type { SalesOverTime } from './story.js';

const [WIDTH, HEIGHT] = [860, 300];
const PLOT = { left: 72, right: WIDTH - 32, top: 12, bottom: HEIGHT - 32 };
const MAX_TICKS = 6;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400];

/** The least of 1, 2, 5, 10, 20 and so on that divides `range` into few enough steps. */
function roundStep(range: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, range / MAX_TICKS)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => range / step <= MAX_TICKS) as number;
}

function timeStep(range: number): number {
  const seconds = TICK_SECONDS.find((step) => range / 1000 / step <= MAX_TICKS);
  return (seconds ?? roundStep(range / 86_400_000) * 86_400) * 1000;
}

const ticks = (step: number, last: number) =>
  Array.from({ length: Math.floor(last / step) + 1 }, (_, index) => index * step);

/** The running totals of claimed and sold units from `start` on, with the final stock as a line. */
export function salesChart({ periods, period_ms }: SalesOverTime, start: number, stock: number): Html {
  const duration = Math.max(1000, (periods.at(-1)?.at ?? start) + period_ms - start);
  const total = (flow: 'claimed' | 'sold') => periods.reduce((sum, period) => sum + period[flow], 0);
  const highest = Math.max(1, stock, total('claimed'), total('sold'));
  const unitStep = roundStep(highest);
  const top = Math.ceil(highest / unitStep) * unitStep;
  const x = (time: number) => (PLOT.left + (Math.max(0, time) / duration) * (PLOT.right - PLOT.left)).toFixed(1);
  const y = (units: number) => (PLOT.bottom - (units / top) * (PLOT.bottom - PLOT.top)).toFixed(1);

  function line(flow: 'claimed' | 'sold'): Html {
    let sum = 0;
    const points = periods.map((period) => {
      const before = `${x(period.at - start)},${y(sum)}`;
      sum += period[flow];
      return `${before} ${x(period.at + period_ms - start)},${y(sum)}`;
    });
    return html`<polyline class="${flow}" points="${x(0)},${y(0)} ${points.join(' ')}"/>`;
  }
  const level = (name: string, units: number) =>
    html`<line class="${name}" x1="${PLOT.left}" x2="${PLOT.right}" y1="${y(units)}" y2="${y(units)}"/>`;

  const label = `In ${span(duration)}, ${number(total('claimed'))} units were claimed and ${number(total('sold'))} sold.`;
  return html`<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${label}">
    ${ticks(unitStep, top).map(
      (units) =>
        html`${level('grid', units)}<text x="${PLOT.left - 8}" y="${y(units)}" dy="4" text-anchor="end">${number(units)}</text>`,
    )}
    ${ticks(timeStep(duration), duration).map(
      (time) => html`<text x="${x(time)}" y="${HEIGHT - 10}" text-anchor="middle">${span(time)}</text>`,
    )}
    ${level('stock', stock)}${line('claimed')}${line('sold')}
  </svg>`;
}
