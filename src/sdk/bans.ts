import type { Inbound } from './request.js';

/** The bans that follow a client to any address of the site: those of a buyer or an address, and not of a product. */
export interface Bans {
  /** False while there is surely no ban. */
  readonly any: boolean;
  /** Whether the request is under a ban. It makes no call, and never throws. */
  has(request: Inbound): boolean;
  /** The ids that a ban of this request would have, as in `/v1/bans`. Store them to know whom a later ban means. */
  idsOf(request: Inbound): string[];
  /** Reports each new ban, on every worker of every gateway. Call it in `activate`, and what it returns in `close`. */
  watch(listener: (id: string) => void): () => void;
}
