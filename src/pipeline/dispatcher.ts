import type { Request } from '../fields/request.js';
import type { Log, Refusal, Reply } from '../sdk/index.js';
import { accessLogger } from '../telemetry/access-log.js';
import type { PipelineContext } from './context.js';
import type { Cors } from './cors.js';
import { Exchange } from './exchange.js';
import { idOf } from './request-id.js';
import type { Client } from './transport.js';
import { withVisitorCookie } from './visitor-cookie.js';

/** Takes requests from the listener, and starts an exchange for each. */
export class Dispatcher {
  readonly context: PipelineContext;
  readonly #log: Log;
  readonly #loggedShare: number;

  /** `loggedShare` is the share of requests that go to the access log. */
  constructor(context: PipelineContext, log: Log, loggedShare: number) {
    this.context = context;
    this.#log = log;
    this.#loggedShare = loggedShare;
  }

  exchange(request: Request, client: Client): Exchange {
    const { context } = this;
    const { cors, tracing } = context;
    const own = context.sources.visitors ? withVisitorCookie(client, request, context.cookies) : client;
    const exchange = cors ? this.#withCors(request, own, cors) : new Exchange(context, request, own);
    if (tracing) request.trace = tracing.begin(request.method, request.headers);
    if (context.requestIds === 'all') idOf(request);
    if (this.#loggedShare > 0 && Math.random() < this.#loggedShare) this.#logAtEnd(exchange);
    return exchange;
  }

  /** Renders and counts the refusal of something that never became a request. */
  refuse(refusal: Refusal): Reply {
    this.context.unrouted.gatewayCounter.count(refusal.reason);
    return this.render(refusal);
  }

  /** Renders a refusal that the listener writes itself. `exchange` is that of a request whose body went wrong. */
  render(refusal: Refusal, exchange?: Exchange): Reply {
    const { cors, unrouted } = this.context;
    const reply = unrouted.renderer.render(refusal);
    if (!cors) return reply;
    return exchange ? cors.granted(reply, exchange.request, exchange.replyContext) : cors.grantedUnread(reply);
  }

  /** Counts a request that the client never finished. */
  countAborted(): void {
    this.context.unrouted.gatewayCounter.count('aborted');
  }

  #withCors(request: Request, client: Client, cors: Cors): Exchange {
    const granting = cors.around(client, request, () => exchange.replyContext);
    const exchange: Exchange = new Exchange(this.context, request, granting);
    return exchange;
  }

  #logAtEnd(exchange: Exchange): void {
    exchange.onEnded = accessLogger(exchange.request, () => idOf(exchange.request), this.#log);
  }
}
