import { z } from 'zod';
import type { Sample } from '../telemetry/metric-registry.js';
import { type AdminAnswer, type EndpointSpec, json } from './endpoint.js';
import { METRICS_TYPE, renderMetrics } from './metrics.js';

export interface OpenEndpoint extends EndpointSpec {
  readonly isOpen: true;
  respond(): Promise<AdminAnswer>;
}

/** The routes that need no token. */
export const openEndpoints = (ready: () => boolean, samples: () => Promise<Sample[]>): OpenEndpoint[] => [
  {
    method: 'GET',
    path: '/healthz',
    isOpen: true,
    summary: 'Whether the process serves',
    answer: z.object({ status: z.literal('ok') }),
    respond: async () => json(200, { status: 'ok' }),
  },
  {
    method: 'GET',
    path: '/readyz',
    isOpen: true,
    summary: 'Whether the gateway takes traffic',
    answer: z.object({ status: z.enum(['ready', 'not_ready']) }),
    statuses: [200, 503],
    respond: async () => (ready() ? json(200, { status: 'ready' }) : json(503, { status: 'not_ready' })),
  },
  {
    method: 'GET',
    path: '/metrics',
    isOpen: true,
    summary: "Metrics, in Prometheus's text format",
    answer: z.string(),
    answerType: 'text/plain',
    respond: async () => [200, { 'Content-Type': METRICS_TYPE }, await renderMetrics(await samples())],
  },
];
