import { html, nothing, type TemplateResult } from 'lit-html';
import type { Figures, GatewayFigures } from './figures.js';
import { count, duration, plural, rate, timeOfDay } from './format.js';
import { type Alert, badge, hint, panel, type Tone } from './parts.js';

/** More gateways than this with one trouble are counted, and not named. */
const MAX_NAMED = 3;

const STATES: Record<GatewayFigures['state'], [text: string, tone: Tone]> = {
  silent: ['silent', 'bad'],
  unknown: ['unknown', 'bad'],
  older: ['no reports', 'warn'],
  unreadable: ['unreadable', 'warn'],
  live: ['live', 'good'],
  stopped: ['stopped', 'plain'],
};

const PROBLEMS: Record<GatewayFigures['problems'][number], [text: string, tone: Alert[0], alert: string]> = {
  store_down: ['no store', 'bad', 'The store refuses or fails the orders of'],
  worker_stuck: ['worker stuck', 'bad', 'Not every worker answers on'],
  reload_failed: ['reload failed', 'bad', 'The last reload failed on'],
  overloaded: ['overloaded', 'warn', 'Overload sheds requests on'],
};

export const named = (names: readonly string[]): string =>
  names.length > MAX_NAMED ? plural(names.length, 'gateway') : new Intl.ListFormat('en-GB').format(names);

export const liveIn = ({ fleet }: Figures): GatewayFigures[] => fleet.gateways.filter(({ state }) => state === 'live');

/** Whose traffic the summed figures are. */
export function coverage(figures: Figures): { text: string; isWhole: boolean } {
  const live = liveIn(figures).length;
  const all = figures.fleet.gateways.filter(({ state }) => state !== 'stopped').length;
  if (figures.fleet.redis === 'down') return { text: 'other gateways unknown', isWhole: false };
  if (live < all) return { text: `${count(live)} of ${plural(all, 'gateway')} report`, isWhole: false };
  return { text: plural(live, 'gateway'), isWhole: true };
}

/** The live gateways that do not have the commonest value. In a tie, this gateway's counts as the commonest. */
function differing(figures: Figures, key: 'version' | 'config_hash'): GatewayFigures[] {
  const known = liveIn(figures).filter((gateway) => gateway[key] !== null);
  const weight = (gateway: GatewayFigures) =>
    known.filter((other) => other[key] === gateway[key]).length + (gateway.is_self ? 0.5 : 0);
  const [usual] = known.toSorted((a, b) => weight(b) - weight(a));
  return known.filter((gateway) => gateway[key] !== usual?.[key]);
}

export function* fleetAlertsIn(figures: Figures): Iterable<Alert> {
  const { redis, gateways } = figures.fleet;
  const about = (tone: Alert[0], some: GatewayFigures[], text: (names: string) => string): Alert[] =>
    some.length > 0 ? [[tone, text(named(some.map(({ name }) => name)))]] : [];
  const inState = (wanted: GatewayFigures['state']) => gateways.filter(({ state }) => state === wanted);

  if (redis === 'down') yield ['bad', 'Redis does not answer. Nothing is known of other gateways.'];
  yield* about('bad', inState('silent'), (names) => `No sign of life from ${names}.`);
  for (const [problem, [, tone, alert]] of Object.entries(PROBLEMS)) {
    // This gateway's own troubles have fuller alerts.
    const some = gateways.filter(({ is_self, problems }) => !is_self && problems.some((own) => own === problem));
    yield* about(tone, some, (names) => `${alert} ${names}.`);
  }
  yield* about('warn', differing(figures, 'config_hash'), (names) => `The config differs on ${names}.`);
  yield* about('warn', differing(figures, 'version'), (names) => `The version differs on ${names}.`);
  const unreported = [...inState('older'), ...inState('unreadable')];
  yield* about('warn', unreported, (names) => `No figures from ${names}: another version of Sluice.`);
}

export function fleet(figures: Figures): TemplateResult {
  const { redis, gateways } = figures.fleet;
  const odd = { version: differing(figures, 'version'), config_hash: differing(figures, 'config_hash') };
  const isOdd = (gateway: GatewayFigures) => odd.version.includes(gateway) || odd.config_hash.includes(gateway);
  const rank = (gateway: GatewayFigures) =>
    Object.keys(STATES).indexOf(gateway.state) - (gateway.problems.length > 0 || isOdd(gateway) ? 0.5 : 0);
  const cell = (gateway: GatewayFigures, key: keyof typeof odd) =>
    html`<code>${gateway[key] ?? '–'}</code>${odd[key].includes(gateway) ? badge('differs', 'warn') : nothing}`;

  const row = (gateway: GatewayFigures) => {
    const { name, state, is_self, started_at, heard_ago, load, problems } = gateway;
    const note = [is_self && 'this gateway', started_at && `started at ${timeOfDay(started_at)}`];
    return html`
      <tr class=${state}>
        <th scope="row"><code>${name}</code><small>${note.filter(Boolean).join(' · ')}</small></th>
        <td class="state">
          ${problems.length > 0 ? problems.map((own) => badge(PROBLEMS[own][0], PROBLEMS[own][1])) : badge(...STATES[state])}
        </td>
        <td data-label="version">${cell(gateway, 'version')}</td>
        <td data-label="config">${cell(gateway, 'config_hash')}</td>
        <td data-label="requests">${load ? `${rate(load.requests)}/s` : '–'}</td>
        <td data-label="connections">${load ? count(load.connections) : '–'}</td>
        <td data-label="loop lag">${load?.loop_lag == null ? '–' : duration(load.loop_lag)}</td>
        <td data-label="heard">${heard_ago === null ? '–' : heard_ago < 1 ? 'now' : `${duration(Math.floor(heard_ago))} ago`}</td>
      </tr>`;
  };
  const body = html`
    <div class="scrolls" tabindex="0" role="group" aria-label="List of gateways">
      <table>
        <thead>
          <tr>
            <th>Gateway</th><th class="state">State</th><th>Version</th><th>Config</th>
            <th>Requests</th><th>Connections</th><th>Loop lag</th><th>Heard</th>
          </tr>
        </thead>
        <tbody>${gateways.toSorted((a, b) => rank(a) - rank(b)).map(row)}</tbody>
      </table>
    </div>
    ${
      gateways.some(({ state }) => state === 'older')
        ? hint('A gateway with no reports has joined a sale with an older version. It may or may not still be running.')
        : nothing
    }`;
  const live = liveIn(figures).length;
  return panel('fleet', 'Gateways', body, hint(redis === 'none' ? 'No Redis, so no others' : `${count(live)} live`));
}
