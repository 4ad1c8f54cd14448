import { z } from 'sluice-gateway/sdk';

// The answers of the room's admin routes, for /v1/openapi.json.

const time = z.string().meta({ format: 'date-time' });
const counts = { waiting: z.int(), admitted: z.int(), joined: z.int(), drawn: z.int(), serving: z.int() };
const position = { lane: z.string().optional(), place: z.int().optional(), pass_until: time.optional() };

export const roomSchema = z.object({
  ...{ sale: z.string(), sale_state: z.string(), ...counts, rate: z.number() },
  ...{ inside: z.int(), allowed: z.number().nullable(), evicted: z.int(), store_up: z.boolean() },
  lanes: z.array(z.object({ name: z.string(), ...counts })).optional(),
});

const entrySchema = z.object({
  ...{ entry: z.string(), account: z.string().optional(), ...position },
  result: z.enum(['entered', 'drawing', 'waiting', 'won', 'bought', 'expired', 'evicted']),
});

export const buyerSchema = z.object({
  ...{ sale: z.string(), ...position, ballot: entrySchema.optional() },
  state: z.enum(['waiting', 'admitted', 'bought', 'expired', 'evicted']),
});

export const ballotSchema = z.object({
  ...{ format: z.literal(1), sale: z.string(), opens_at: time, closes_at: time, commitment: z.string() },
  ...{ seed: z.string().optional(), entries: z.record(z.string(), z.array(z.string())).optional() },
});

export const resultsSchema = z.object({ results: z.array(entrySchema), total: z.int() });
