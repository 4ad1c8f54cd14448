import { z } from 'zod';
import type { AdminRoute } from '../../../sdk/index.js';
import { isoTime } from '../../schemas.js';
import type { Monitor } from '../monitor.js';
import type { FleetFigures } from '../page/figures.js';
import { loadSchema } from './report.js';

const gateway = z.object({
  id: z.string().describe('New at each start'),
  name: z.string().describe("The host's name, and the port that serves buyers"),
  state: z.enum(['live', 'silent', 'stopped', 'unknown', 'older', 'unreadable']),
  is_self: z.boolean(),
  heard_ago: z.number().nullable().describe('Seconds since its last sign of life'),
  started_at: isoTime.nullable(),
  version: z.string().nullable(),
  config_hash: z.string().nullable(),
  load: loadSchema.nullable(),
  problems: z.array(z.enum(['store_down', 'worker_stuck', 'reload_failed', 'overloaded'])),
});

const answer = z.object({
  redis: z.enum(['up', 'down', 'none']).describe('While it is down, the other gateways are as last heard'),
  gateways: z.array(gateway),
}) satisfies z.ZodType<FleetFigures>;

export const gatewaysRoute = (monitor: Monitor): AdminRoute => ({
  method: 'GET',
  path: '/v1/gateways',
  summary: 'The gateways that share this Redis',
  answer,
  handle: async () => (await monitor.fleet()).fleet,
});
