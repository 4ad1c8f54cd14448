import type { Headers, ReadonlyHeaders } from './headers.js';
import type { Refusal } from './reply.js';
import type { StepTrace } from './trace.js';

export interface Server {
  /** Such as `http://10.0.0.1:3000`. */
  readonly origin: string;
  /** The host and any port, as the config spells them. */
  readonly address: string;
  /** Its upstream's name. */
  readonly upstream: string;
  /** Its upstream's timeout. */
  readonly timeout: number;
  readonly weight: number;
  /** False while it fails its upstream's health checks. */
  readonly healthy: boolean;
  /** Set for a server that `discover` has found. */
  readonly found?: FoundAs;
}

export interface FoundAs {
  /** The `origin` of the configured server whose name led to it. Label metrics with this, since addresses come and go. */
  readonly origin: string;
  /** Servers with a higher number are used only when those with a lower one cannot be. */
  readonly priority: number;
  /** Its place in a table of `slots` entries, the same on every worker. Another server may get it once this one has left. */
  readonly slot: number;
}

export interface Upstream {
  readonly name: string;
  /** As the config lists them. */
  readonly servers: readonly Server[];
  /** With `discover`, requests go to `current()`, which is the same array until the servers change. */
  readonly discovered?: { readonly slots: number; current(): readonly Server[] };
  /** Milliseconds that a request may wait for the head of its answer. */
  readonly timeout: number;
  /** Starts a weighted round robin. Each call of the result gives the next value for `request.servers`. */
  inTurn(): () => readonly Server[];
}

/** A request, the same from either lane. */
export interface Inbound {
  readonly method: string;
  /** Path and query, as sent. A step may assign another, for later steps and the shop. */
  target: string;
  /** Decoded, without `;parameters` and repeated or trailing slashes. */
  readonly path: string;
  /** In lower case, without the port. */
  readonly host: string;
  /** The client's address, by `trusted_proxies`. */
  readonly ip: string;
  /** The other end of the connection. */
  readonly peer: string;
  /** As sent, less `Sluice-*` and whatever an untrusted peer says about forwarding. Fields read these. */
  readonly headers: ReadonlyHeaders;
  /** The headers that the shop will get. Edit them here. */
  readonly outgoing: Headers;
  readonly hasBody: boolean;
  /** The whole body, on a route that collects it. */
  readonly bytes: Buffer | undefined;
  /** Where the request may go, best first. A step may reorder or narrow the list; the first healthy one gets it. */
  servers: readonly Server[];
  /** An earlier step has shed it. It goes on only if a step that `pays` returns a watcher for it. */
  readonly shed: boolean;
  /** The client has gone, and will read no answer. */
  readonly abandoned: boolean;
  /** Only a request that `tracing` has sampled has one. */
  readonly trace?: StepTrace;
}

/** A compiled name for a part of a request. All but `readAll` throw `Unreadable` if it is malformed or ambiguous. */
export interface Field {
  /** The value; `undefined` when it is absent or empty. */
  read(request: Inbound): string | undefined;
  /**
   * For a step that guards no stock, and so must not refuse: each value that the shop may read, at least one.
   * `undefined` stands for one that is absent, empty or unreadable.
   */
  readAll(request: Inbound): readonly (string | undefined)[];
  /** As `read`, except that an empty value is returned. */
  value(request: Inbound): string | undefined;
  /** Whether there is anything at all, even a list or an empty value. */
  has(request: Inbound): boolean;
  /** How many lists it steps through. */
  readonly lists: number;
  /** Every value, empty ones too, by its place in the lists that `*` steps through. Without `*`, the place is ''. */
  items(request: Inbound): ReadonlyMap<string, string>;
}

/**
 * Ends a step with a refusal. Fields throw it instead of returning it, so that no plugin can mistake
 * "could not be read" for "is absent".
 */
export class Unreadable extends Error {
  readonly refusal: Refusal;

  constructor(refusal: Refusal) {
    super(refusal.reason);
    this.refusal = refusal;
  }
}
