import type { Bans } from './bans.js';
import type { Sale } from './ledger.js';
import type { Inbound } from './request.js';
import type { Verdict } from './watcher.js';

/** What a plugin makes of one chain entry. Only `onRequest` is required. */
export interface StepApi {
  onRequest(request: Inbound): Verdict | Promise<Verdict>;

  /**
   * Loads and checks what the step needs. A throw refuses the config. Since another step or worker may still refuse it,
   * this must change nothing that outlives the step. `signal` is aborted when the config is refused.
   */
  prepare?(signal: AbortSignal): void | Promise<void>;
  /** The config has been accepted, and requests come once this returns. A throw is logged, and refuses nothing. */
  activate?(): void | Promise<void>;
  /** No new request will come: the place to finish work, while the shop can still be reached. Only after `activate`. */
  drain?(): void | Promise<void>;
  /** The step's last request has ended, or its config was refused: it may never have been activated. */
  close?(): void | Promise<void>;

  readonly chain?: ChainTraits;
  readonly stock?: StockTraits;
  /** The bans that it enforces, for `host.gateway.bans`. */
  readonly bans?: Bans;
  /**
   * Makes what runs in place of `onRequest` in a later step's screen. `passed` are the steps that such requests have
   * passed on their own route, so that a count which is shared with one of them can be left out.
   */
  screener?(passed: readonly StepApi[]): StepApi['onRequest'];
  /** Whether the request proves that its buyer has joined through this step's screen, as a room's ticket does. It makes no call. */
  hasJoined?(request: Inbound): boolean;
  /** Says what the step would do with a request, for `sluice explain`. It must change nothing. */
  explain?(request: Inbound): string;
  /** Reads the request's cart from the shop in each way that the step would, for `sluice probe`. It must take no unit. */
  probeCart?(request: Inbound): Promise<CartReport[]>;
}

/** What a step has made of a buyer's cart. */
export interface CartReport {
  /** The request's method and target. */
  readonly sent: string;
  /** The shop's answer. */
  readonly text: string;
  /** Or else a sentence that says why they cannot be read. */
  readonly lines: readonly { sku: string; quantity: string }[] | string;
}

/** How a step behaves in its chain. */
export interface ChainTraits {
  /** It sets `request.servers`, or keeps requests from a server. Such steps also run for `host.send`. */
  readonly choosesServer?: boolean;
  /** It never refuses, so `sluice check` lets it stand after a step that claims units. */
  readonly neverRefuses?: boolean;
  /** Its refusals are only counted, and those requests pass. This is what `enforce: off` sets. */
  readonly dryRun?: boolean;
  /**
   * Whether it runs in a later step's screen, as when a buyer joins a waiting room at another address. By default it
   * does, unless it chooses a server, has to do with stock, or reads the body, the query or a path parameter.
   * With `always`, it runs there even for a request that has passed it: for a `screener` that is stricter than `onRequest`.
   */
  readonly screens?: boolean | 'always';
}

/** What a step does with stock. */
export interface StockTraits {
  /** It protects stock, so a request that could belong to its route or to another comes here. */
  readonly guards?: boolean;
  /** It takes payments for held units, and returns a watcher for a buyer who has one. Such a buyer is never shed. */
  readonly pays?: boolean;
  /** It answers for the shop, and sends the request later. No other step of its chain may guard. */
  readonly defers?: boolean;
  /** It reads `host.ledger`, which a config that has no sales would otherwise leave closed. */
  readonly reads?: boolean;
  /** A sale whose units the request asks for. A browser's refusal then leads to what the buyer has just got of it. */
  readonly saleOf?: (request: Inbound) => Sale | undefined;

  // These three are for the warnings of `sluice check`. `claims` also opens the ledger in a config that has no sales.
  /** The sales whose units it claims. */
  readonly claims?: readonly Sale[];
  /** It leaves units held, for a later payment. */
  readonly holds?: boolean;
  /** It turns holds into sales. */
  readonly confirms?: boolean;
}

export type StepTraits = Required<Pick<StepApi, 'chain' | 'stock'>>;
