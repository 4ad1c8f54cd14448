import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { messageOf, OperatorError } from '../../../lib/errors.js';

// A gateway's counters end with its process, so only Prometheus knows what all of them answered during a sale.

const TIMEOUT_MS = 30_000;
const MAX_ANSWER_BYTES = 128 * 2 ** 20;
export const MAX_WINDOW_MS = 6 * 3_600_000;
/** A counter's value at the window's start is its last sample in this much time before it. */
const LOOKBACK_MS = 300_000;

const answerSchema = z.object({
  data: z.object({
    result: z.array(
      z.object({ metric: z.record(z.string(), z.string()), values: z.array(z.tuple([z.number(), z.string()])) }),
    ),
  }),
});

type ScrapedSeries = z.output<typeof answerSchema>['data']['result'][number];

export interface PrometheusSource {
  url: URL;
  /** Matchers that choose the fleet, such as `namespace="shop"`. */
  labels?: string;
}

export interface CountedRequests {
  plugin: string;
  outcome: string;
  count: number;
}

export interface SaleTraffic {
  from: number;
  to: number;
  /** The sale went on for longer than `MAX_WINDOW_MS`. */
  isCutShort: boolean;
  gateways: number;
  /** The largest first. Those for Sluice's own addresses are left out, and counted as `polls`. */
  requests: CountedRequests[];
  polls: number;
  /** Undefined if no gateway counted its calls. */
  failedCalls: { server: string; result: string; count: number }[] | undefined;
  alerts: { name: string; about: string; from: number; to: number }[];
}

async function* limited(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > MAX_ANSWER_BYTES) throw new Error('its answer is too large; choose fewer series with --labels');
    yield chunk;
  }
}

/** Errors name only the origin, since the URL may have a password. */
async function query(base: URL, expression: string, time: number): Promise<ScrapedSeries[]> {
  const url = new URL(`${base.origin}${base.pathname.replace(/\/$/, '')}/api/v1/query`);
  url.search = new URLSearchParams({ query: expression, time: `${time / 1000}` }).toString();
  try {
    const login = Buffer.from(decodeURIComponent(`${base.username}:${base.password}`)).toString('base64');
    const headers = base.username ? { authorization: `Basic ${login}` } : undefined;
    const response = await fetch(url, { headers, redirect: 'error', signal: AbortSignal.timeout(TIMEOUT_MS) });
    const body = response.body ? await text(limited(response.body)) : '';
    const json = /\bjson\b/.test(response.headers.get('content-type') ?? '') ? JSON.parse(body) : undefined;
    const result = answerSchema.safeParse(json).data?.data.result;
    if (result) return result;
    throw new Error(typeof json?.error === 'string' ? json.error : `it answered ${response.status}, with no series`);
  } catch (error) {
    throw new OperatorError(`cannot ask Prometheus at ${base.origin}: ${messageOf((error as Error).cause ?? error)}`);
  }
}

/**
 * By how much a counter rose after `from`. PromQL's `increase` would extrapolate, and would miss all that a series
 * counted before its first scrape, which in a flash sale is the peak. A fall is a restart.
 */
function riseOf({ values }: ScrapedSeries, from: number): number {
  let [rise, previous] = [0, 0];
  for (const [seconds, written] of values) {
    const value = Number(written);
    if (seconds * 1000 > from) rise += value >= previous ? value - previous : value;
    previous = value;
  }
  return rise;
}

/** As PromQL's `sum by`. */
function risesBy<Label extends string>(labels: Label[], all: ScrapedSeries[], from: number) {
  const rises = new Map<string, Record<Label, string> & { count: number }>();
  for (const series of all) {
    const values = Object.fromEntries(labels.map((label) => [label, series.metric[label] ?? ''])) as Record<
      Label,
      string
    >;
    const key = JSON.stringify(values);
    rises.set(key, { ...values, count: (rises.get(key)?.count ?? 0) + riseOf(series, from) });
  }
  return rises;
}

const largestFirst = <Row extends { count: number }>(rows: Row[]) =>
  rows.filter(({ count }) => count > 0).sort((a, b) => b.count - a.count);

export async function readTraffic(
  { url, labels = '' }: PrometheusSource,
  { from, to: end }: { from: number; to: number },
): Promise<SaleTraffic> {
  const to = Math.min(end, from + MAX_WINDOW_MS);
  const samplesOf = (metric: string, since = from - LOOKBACK_MS) =>
    query(url, `${metric}{${labels}}[${Math.max(1, Math.ceil(to - since))}ms]`, to);
  const [requests, polls, calls, alerts] = await Promise.all([
    samplesOf('sluice_requests_total'),
    samplesOf('sluice_endpoint_requests_total'),
    samplesOf('sluice_upstream_calls_total'),
    query(
      url,
      `ALERTS{alertname=~"Sluice.+",alertstate="firing",${labels}}[${Math.max(1, Math.ceil(to - from))}ms]`,
      to,
    ),
  ]);
  const pollsByLayer = risesBy(['plugin', 'outcome'], polls, from);
  const counted = [...risesBy(['plugin', 'outcome'], requests, from)].map(([layer, rise]) => ({
    ...rise,
    count: rise.count - (pollsByLayer.get(layer)?.count ?? 0),
  }));
  const failures = calls.filter(({ metric }) => metric.result !== 'answered' && metric.result !== 'abandoned');
  const failed = [...risesBy(['server', 'result'], failures, from).values()];
  const inWindow = requests.filter(({ values }) => values.some(([seconds]) => seconds * 1000 > from));
  return {
    ...{ from, to, isCutShort: to < end, gateways: new Set(inWindow.map(({ metric }) => metric.instance)).size },
    ...{ requests: largestFirst(counted), polls: polls.reduce((sum, series) => sum + riseOf(series, from), 0) },
    failedCalls: calls.length > 0 ? largestFirst(failed) : undefined,
    alerts: alerts.map(alertOf).sort((a, b) => a.from - b.from),
  };
}

const alertOf = ({ metric, values }: ScrapedSeries) => ({
  name: metric.alertname ?? '',
  about: ['sale', 'route', 'server', 'sink', 'instance'].flatMap((label) => metric[label] ?? []).join(', '),
  from: (values[0]?.[0] ?? 0) * 1000,
  to: (values.at(-1)?.[0] ?? 0) * 1000,
});
