import type { Figures } from './figures.js';
import { timeOfDay } from './format.js';
import type { Alert } from './parts.js';
import { saleAlertsIn } from './sale-alerts.js';

/** Figures that are older than this many milliseconds are not called live. */
export const STALE_AFTER_MS = 5000;

/** What needs an operator. The texts hold no running figures, or a screen reader would repeat them every second. */
export function* alertsIn(figures: Figures): Iterable<Alert> {
  const { servers, config, now, measured_at } = figures;
  yield* saleAlertsIn(figures);
  for (const { origin, healthy, circuits } of servers) {
    if (circuits.some(({ state }) => state !== 'closed')) yield ['bad', `A breaker has opened for ${origin}.`];
    else if (!healthy) yield ['bad', `${origin} fails its health checks.`];
  }
  if (config?.last_reload?.ok === false) yield ['bad', 'The last reload failed. The old config is still serving.'];
  if (config?.last_reload?.needs_restart.length) yield ['warn', 'Part of the config needs a restart.'];
  if (figures.workers_lagging > 0) yield ['warn', 'This gateway is overloaded, and sheds requests.'];
  if (now - measured_at > STALE_AFTER_MS) {
    yield ['bad', `Not every worker answers. Traffic, latency and breakers are as of ${timeOfDay(measured_at)}.`];
  }
  for (const path of figures.unanswered) yield ['warn', `${path} does not answer, so its figures are missing.`];
}
