import { z } from 'zod';
import { sale } from '../config/sales.js';
import { CLAIM_STATES } from '../ledger/model/records.js';
import type { SaleState } from '../sdk/index.js';

// The parts that several routes' answers share, for /v1/openapi.json.

export const SALE_STATES = [
  'not_started',
  'open',
  'all_held',
  'sold_out',
  'paused',
  'ended',
  'frozen',
  'unknown',
] as const satisfies SaleState[];

export const isoTime = z.string().meta({ format: 'date-time' });

/** What `describeClaim` gives. */
export const claimSchema = z.object({
  id: z.string(),
  sale: z.string(),
  buyer: z.string().describe("A hash of the buyer's id"),
  quantity: z.int(),
  state: z.enum(CLAIM_STATES),
  claimed_at: isoTime.nullable(),
  expires_at: isoTime.nullable(),
  order: z.string().nullable(),
  tries: z.int().nullable(),
  failure: z.string().nullable(),
  sku: z.string().nullable(),
  refunded_units: z.int(),
});

const recovery = z.object({
  message: z.string(),
  missing: z.array(z.object({ gateway: z.string(), listen: z.string().optional() })),
  heard: z.array(z.string()),
  watched: z.boolean().nullable(),
  error: z.string().nullable(),
  tried_at: isoTime.nullable(),
});

/** What `summaryOf` gives. */
export const saleSummarySchema = z.object({
  name: z.string(),
  state: z.enum(SALE_STATES),
  ...{ total: z.int(), available: z.int(), held: z.int(), in_doubt: z.int(), sold: z.int() },
  ...{ stock: z.int(), queued: z.int(), starts_at: isoTime.nullable(), ends_at: isoTime.nullable() },
  ...{ frozen: z.boolean(), paused: z.boolean(), archived: z.boolean(), store_up: z.boolean() },
  recovery: recovery.optional(),
});

const saleKeys = z.object({
  sku: z.array(z.union([z.string(), z.object({ id: z.string(), units: z.int() })])),
  ...{ stock: z.int(), per_user: z.int(), hold: z.string(), max_lapses: z.int() },
  ...{ starts_at: z.string().optional(), ends_at: z.string().optional(), campaign: z.string().optional() },
  outside_window: z.enum(['refuse', 'pass']),
});

const skuId = z.union([z.string(), z.int()]);
const skuItem = z.union([skuId, z.strictObject({ id: skuId, units: z.int().min(1).optional() })]);

/** A sale's keys as a request gives them. The config's own reader checks them, and also takes one SKU for a list. */
export const saleBody = z.strictObject({
  ...sale.shape,
  sku: z.union([skuItem, z.array(skuItem).min(1)]),
  name: z.string().optional(),
});

/** What `describeSale` gives. */
export const saleSchema = saleSummarySchema.extend({
  shop_sold_out: z.boolean(),
  revision: z.int(),
  source: z.enum(['file', 'api']),
  removed: z.boolean(),
  changed_at: isoTime,
  keys: saleKeys,
});
