import type { Figures } from './figures.js';
import { fleetAlertsIn } from './fleet.js';
import { timeOfDay } from './format.js';
import type { Alert } from './parts.js';
import { saleAlertsIn } from './sale-alerts.js';
import { serverAlertsIn } from './servers.js';

/** Figures that are older than this many milliseconds are not called live. */
export const STALE_AFTER_MS = 5000;

/** What needs an operator, the worst first. The texts hold no rates, or a screen reader would repeat them every second. */
export function alertsIn(figures: Figures): Alert[] {
  const all = [
    ...serverAlertsIn(figures),
    ...fleetAlertsIn(figures),
    ...saleAlertsIn(figures),
    ...ownAlertsIn(figures),
  ];
  return [...all.filter(([tone]) => tone === 'bad'), ...all.filter(([tone]) => tone !== 'bad')];
}

function* ownAlertsIn({ config, fleet, measured_at, unanswered }: Figures): Iterable<Alert> {
  const problems = fleet.gateways.find(({ is_self }) => is_self)?.problems ?? [];
  if (config?.last_reload?.ok === false) yield ['bad', 'The last reload failed. The old config is still serving.'];
  if (config?.last_reload?.needs_restart.length) yield ['warn', 'Part of the config needs a restart.'];
  if (problems.includes('overloaded')) yield ['warn', 'This gateway is overloaded, and sheds requests.'];
  if (problems.includes('worker_stuck')) {
    yield ['bad', `Not every worker answers. This gateway's traffic and servers are as of ${timeOfDay(measured_at)}.`];
  }
  for (const path of unanswered) yield ['warn', `${path} does not answer, so its figures are missing.`];
}
