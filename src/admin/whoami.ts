import { z } from 'zod';
import { ADMIN_ROLES } from '../sdk/admin.js';
import { type Endpoint, json } from './endpoint.js';

export const whoami: Endpoint = {
  method: 'GET',
  path: '/v1/whoami',
  summary: "The name and the role of the caller's token",
  answer: z.object({ name: z.string(), role: z.enum(ADMIN_ROLES) }),
  respond: async ({ call }) => json(200, call.caller),
};
