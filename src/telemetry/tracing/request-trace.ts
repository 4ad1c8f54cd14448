import {
  type Attributes,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import { type Headers, type Outcome, REASONS, type Server } from '../../sdk/index.js';
import type { LedgerSpan, StepTrace } from '../../sdk/trace.js';
import type { RequestEnd } from '../access-log.js';

const FAILED = { code: SpanStatusCode.ERROR };

/** The refusals that say that something is broken. The others are the gateway at work, whatever their status. */
const FAULTS = new Set(['internal_error', 'upstream_failed', 'upstream_timeout', 'store_unavailable']);

/** Claims named by one span. A refund can settle any number. */
const MAX_CLAIMS = 32;

export const traceparentOf = ({ traceId, spanId, traceFlags }: SpanContext): string =>
  `00-${traceId}-${spanId}-0${traceFlags}`;

function noteReason(span: Span, reason: string | undefined): void {
  if (reason === undefined) return;
  span.setAttribute('sluice.reason', reason);
  if (FAULTS.has(reason)) span.setStatus(FAILED);
}

function noteClaims(span: Span, claims: readonly string[]): void {
  if (claims.length > 0) span.setAttribute('sluice.claim', claims.slice(0, MAX_CLAIMS).join(', '));
}

/**
 * The spans of one sampled request. It is never given the request, so no span can hold what a client has written:
 * even a path may name a buyer.
 */
export class RequestTrace implements StepTrace {
  readonly #tracer: Tracer;
  readonly #root: Span;
  readonly #method: string;
  readonly #claims = new Set<string>();
  /** Each of these is set while it is open. */
  #chain: Span | undefined;
  #step: Span | undefined;
  #shop: Span | undefined;

  constructor(tracer: Tracer, root: Span, method: string) {
    this.#tracer = tracer;
    this.#root = root;
    this.#method = method;
  }

  beginStep(plugin: string): void {
    this.#step?.end();
    this.#chain ??= this.#start('chain', this.#root);
    this.#step = this.#start(plugin, this.#chain, { 'sluice.plugin': plugin });
  }

  ledger(operation: string): LedgerSpan {
    const span = this.#start(`ledger ${operation}`, this.#step ?? this.#root);
    return {
      end: ({ reason, claims = [] }) => {
        for (const claim of claims) this.#claims.add(claim);
        noteReason(span, reason);
        noteClaims(span, claims);
        span.end();
      },
    };
  }

  /** Begins the span of one try, and names it to the shop. An earlier try has failed to reach its server. */
  beginShop(server: Server | undefined, outgoing: Headers): void {
    this.#endChain();
    this.#shop?.setStatus(FAILED).end();
    const attributes = {
      'http.request.method': this.#method,
      'sluice.upstream': server?.upstream,
      'sluice.server': server?.origin,
    };
    this.#shop = this.#start('shop', this.#root, attributes, SpanKind.CLIENT);
    outgoing.set('traceparent', traceparentOf(this.#shop.spanContext()));
  }

  /** The request's own span stays open while `watching`, which is when its claims are settled. */
  end({ route, plugin, outcome, status }: RequestEnd, shop: Outcome, watching: Promise<unknown> | undefined): void {
    const reason = outcome in REASONS ? outcome : undefined;
    if (this.#step) noteReason(this.#step, reason);
    this.#endChain();
    if (shop.fault === 'upstream' || (shop.status ?? 0) >= 500) this.#shop?.setStatus(FAILED);
    this.#shop?.setAttributes({ 'http.response.status_code': shop.status, 'sluice.delivery': shop.delivery }).end();
    this.#shop = undefined;

    const root = this.#root.updateName(`${this.#method} ${route}`).setAttributes({
      'http.response.status_code': status,
      'sluice.route': route,
      'sluice.plugin': plugin,
      'sluice.outcome': outcome,
    });
    noteReason(root, reason);
    if (outcome === 'forwarded' && (status ?? 0) >= 500) root.setStatus(FAILED);
    const finish = () => {
      noteClaims(root, [...this.#claims]);
      root.end();
    };
    if (watching) void watching.then(finish);
    else finish();
  }

  #endChain(): void {
    this.#step?.end();
    this.#chain?.end();
    this.#step = this.#chain = undefined;
  }

  #start(name: string, parent: Span, attributes?: Attributes, kind = SpanKind.INTERNAL): Span {
    return this.#tracer.startSpan(name, { kind, attributes }, trace.setSpan(ROOT_CONTEXT, parent));
  }
}
