import type { Claim } from './records.js';

/** One entry of a sale's stream. */
export interface SaleEvent {
  /** `SEQ-NONCE`. */
  id: string;
  type: string;
  at: number;
  claim?: Claim;
  stock?: number;
  /** On a `recovered` event, if a gateway did it by itself. */
  automatic?: true;
  /** On an event that a plugin has announced: what it is about, and the plugin's data as JSON. */
  key?: string;
  data?: string;
}

/** Adds a plugin's events to the stream, one for each item. `data` is JSON, which the store does not read. */
export interface AnnounceCommand {
  op: 'announce';
  type: string;
  items: { key: string; data: string }[];
}

/** Acknowledges the event `done`, and keeps the right to deliver the webhook for `lease` milliseconds. */
export interface FeedQuery {
  holder: string;
  lease: number;
  done: string | undefined;
}
