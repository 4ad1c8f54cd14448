// What the gateway answers to the page's questions about sales.

import type { ClaimFigures, DoubtFigures, SaleFigures, SaleTrouble } from '../figures.js';

export type SaleSort = 'trouble' | 'name' | 'state' | 'available' | 'sold' | 'in_doubt' | 'starts_at';

export interface SaleTableRow {
  name: string;
  state: string;
  campaign: string | null;
  starts_at: number | null;
  troubles: SaleTrouble[];
  /** Null if the store has never answered, or the sale is frozen. */
  units: Record<'total' | 'available' | 'held' | 'in_doubt' | 'sold', number> | null;
}

export interface SaleTablePage {
  rows: SaleTableRow[];
  /** The page that this is, from 1, and how many rows come before it. */
  page: number;
  offset: number;
  /** How many sales pass the filters, and how many there are. */
  matching: number;
  total: number;
  /** How many sales each has. */
  states: Record<string, number>;
  campaigns: Record<string, number>;
}

export interface SaleDetail extends SaleFigures {
  /** Changes with each of the sale's events. */
  version: string;
  /** The sale's keys, as a config file would give them. */
  settings: [key: string, value: string][];
}

export interface ClaimRow extends ClaimFigures {
  state: string;
  /** Only for a claim in doubt. */
  about?: DoubtFigures['about'];
}

export interface ClaimListing {
  claims: ClaimRow[];
  next: string | null;
}

/** That of `/v1/campaigns/:name/pause` and `/resume`. */
export interface CampaignProgress {
  changed: number;
  unchanged: number;
  failed: { sale: string; reason: string }[];
  next: string | null;
}
