import { html, nothing, type TemplateResult } from 'lit-html';
import type { Calls, Figures, ServerFigures } from './figures.js';
import { named } from './fleet.js';
import { count, duration, plural, sum } from './format.js';
import { type Alert, badge, hint, panel, type Tone } from './parts.js';

/** More servers than this in trouble share an alert. */
const MAX_ALERTS = 3;

const FAULTS: Record<NonNullable<ServerFigures['fault']>, [text: string, alert: (share: string) => string]> = {
  server_error: ['errors', (share) => `answers ${share} calls with an error (500 or above)`],
  failed: ['no connection', (share) => `refuses or breaks ${share} connections`],
  timed_out: ['timeouts', (share) => `lets ${share} calls time out`],
  not_sent: ['too slow', (share) => `is too slow, so ${share} calls are never sent`],
  abandoned: ['slow', () => 'is so slow that clients leave before it answers'],
  hanging: ['hangs', () => 'hangs: calls wait, and none is answered'],
};

const RESULTS: [result: keyof Calls, text: string][] = [
  ['server_error', 'with 5xx'],
  ['failed', 'not connected or cut'],
  ['timed_out', 'timed out'],
  ['not_sent', 'not sent'],
  ['abandoned', 'left by the client'],
];

/** A half-open breaker stays so until a request comes, however well the server is by then. */
const CIRCUITS = { half_open: ['breaker tries the next request', 'plain'], open: ['breaker open', 'bad'] } as const;

function troubleOf({ state, fault, healthy, circuits, only_for }: ServerFigures): Alert | undefined {
  const isCutOff = circuits.some(({ state }) => state === 'open');
  const where = only_for.length > 0 ? `, as seen from ${named(only_for)}` : '';
  const found = [
    fault && `${FAULTS[fault][1](state === 'failing' ? 'most' : 'some')}${where}`,
    !healthy && 'fails its health checks',
    isCutOff && 'has an open breaker',
  ].filter(Boolean);
  if (found.length === 0) return undefined;
  return [state === 'failing' || !healthy || isCutOff ? 'bad' : 'warn', found.join(', and ')];
}

/** The tone of the worst trouble of any server. */
export function shopTone({ servers }: Figures): Alert[0] | undefined {
  const tones = servers.map((server) => troubleOf(server)?.[0]);
  return tones.includes('bad') ? 'bad' : tones.find(Boolean);
}

export function serverAlertsIn(figures: Figures): Alert[] {
  const alerts = figures.servers.flatMap((server): Alert[] => {
    const trouble = troubleOf(server);
    return trouble ? [[trouble[0], `${server.origin} ${trouble[1]}.`]] : [];
  });
  if (alerts.length <= MAX_ALERTS) return alerts;
  return [
    [shopTone(figures) ?? 'warn', `${alerts.length} of the shop's ${figures.servers.length} servers are in trouble.`],
  ];
}

export function servers({ servers }: Figures): TemplateResult {
  const troubleFirst = servers.toSorted((a, b) => Number(!troubleOf(a)) - Number(!troubleOf(b)));
  const list = html`<ul class="rows">${troubleFirst.map(row)}</ul>`;
  return panel('servers', 'Servers and breakers', list, hint('last minute'));
}

function stateOf({ state, fault, waiting }: ServerFigures): [text: string, tone: Tone] {
  if (fault) return [FAULTS[fault][0], state === 'failing' ? 'bad' : 'warn'];
  if (state === 'answering') return ['answering', 'good'];
  return [waiting > 0 ? 'no answer yet' : 'no recent answers', 'plain'];
}

function row(server: ServerFigures): TemplateResult {
  const { upstream, origin, healthy, latency, circuits, calls, waiting } = server;
  const facts = [
    upstream,
    plural(sum(Object.values(calls)), 'call'),
    ...RESULTS.map(([result, text]) => calls[result] > 0 && `${count(calls[result])} ${text}`),
    waiting > 0 && `${count(waiting)} waiting`,
    latency && `median ${duration(latency.median)} · p99 ${duration(latency.p99)}`,
    circuits.length > 0 && circuits.every(({ state }) => state === 'closed') && 'breakers closed',
  ];
  return html`
    <li>
      <code>${origin}</code>
      ${badge(...stateOf(server))}
      ${healthy ? nothing : badge('fails its checks', 'bad')}
      ${circuits.map(({ route, state }) => (state === 'closed' ? nothing : badge(`${route}: ${CIRCUITS[state][0]}`, CIRCUITS[state][1])))}
      <small>${facts.filter(Boolean).join(' · ')}</small>
    </li>`;
}
