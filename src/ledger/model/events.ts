import type { Claim, EventMark, SaleStatus } from './records.js';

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

export const seqOf = (id: string): number => Number.parseInt(id, 10);

export function markOfEvent(id: string, generation: number): EventMark {
  const [seq, nonce] = id.split('-') as [string, string];
  return { generation, seq: Number(seq), nonce };
}

/** Adds a plugin's events to the stream, one for each item. `data` is JSON, which the store does not read. */
export interface AnnounceCommand {
  op: 'announce';
  type: string;
  items: { key: string; data: string }[];
}

export interface FeedQuery {
  sink: string;
  /** Who is to have the sink's lease, which is the right to send the sale's events, and for how long. 0 gives it up. */
  holder: string;
  lease: number;
  count: number;
  /** The id of the last event that the sink has confirmed. The cursor moves there first. */
  done: string | undefined;
}

export interface FeedBatch {
  status: SaleStatus;
  /** Those that follow the cursor. Without the lease they must not be sent, and only tell how old the backlog is. */
  events: SaleEvent[];
  isLeased: boolean;
}
