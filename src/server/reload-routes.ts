import { z } from 'zod';
import { isoTime } from '../admin/schemas.js';
import { AdminProblem, type AdminRoute } from '../sdk/index.js';
import type { Reloader } from './reloader.js';

const lines = z.array(z.string());

const reloadSchema = z.object({
  at: isoTime,
  trigger: z.enum(['file', 'signal', 'api']),
  ok: z.boolean(),
  ...{ errors: lines, changes: lines, needs_restart: lines, conflicts: lines.optional() },
});

export const reloadRoutes = (reloader: Reloader): AdminRoute[] => [
  {
    method: 'POST',
    path: '/v1/reload',
    role: 'admin',
    summary: "Apply this gateway's config file anew",
    answer: reloadSchema,
    async handle(_params, _input, call) {
      const { reload, change } = await reloader.run('api');
      call.changed(change);
      if (reload.ok) return reload;
      throw new AdminProblem(400, 'bad_request', 'The file was refused, and the old config still serves.', {
        members: reload,
      });
    },
  },
  {
    method: 'GET',
    path: '/v1/config',
    summary: 'The config in use, and the last reload',
    answer: z.object({ file: z.string(), hash: z.string(), loaded_at: isoTime, last_reload: reloadSchema.nullable() }),
    handle: (_params, _input, { caller }) => reloader.describe({ redacted: caller.role !== 'admin' }),
  },
];
