import type { Request } from '../fields/request.js';
import { readPath } from '../routing/path.js';
import type { RouteLookup } from '../routing/router.js';
import { type Outcome, Reply, refusal, Unreadable, type Verdict } from '../sdk/index.js';
import type { RequestEnd } from '../telemetry/access-log.js';
import type { RequestCounter } from '../telemetry/metric-registry.js';
import type { PipelineContext } from './context.js';
import type { Layer, Pipeline, ReplyContext, RoutedPipeline } from './pipeline.js';
import { Relay, type RelayOwner } from './relay.js';
import { withId } from './request-id.js';
import { refusalOf } from './screen.js';
import type { Client } from './transport.js';
import { Watchers } from './watchers.js';

/** How long a client's last byte waits for watchers, so that its next request finds the claim settled. */
const WATCHER_GRACE_MS = 2000;

const BAD_PATH = refusal('bad_request', { detail: 'The path has a dot segment, a fragment or a NUL.' });
const NO_ROUTE = refusal('no_route');
const OVERLOADED = refusal('overloaded', { retryAfter: 1 });
const INTERNAL_ERROR = refusal('internal_error');

const REFUSED: Outcome = { delivery: 'unsent' };
const FAILED: Outcome = { delivery: 'unsent', fault: 'gateway' };
const CLIENT_LEFT: Outcome = { delivery: 'unsent', fault: 'client' };

/**
 * One request, from its route through the chain to its end, which comes exactly once.
 * Nothing here makes a promise unless a step or the body has to be waited for.
 */
export class Exchange implements RelayOwner {
  readonly request: Request;
  readonly client: Client;
  watchers: Watchers | undefined;
  onEnded: ((ending: RequestEnd) => void) | undefined;
  readonly #context: PipelineContext;
  #replyContext: ReplyContext;
  #relay: Relay | undefined;
  #ended = false;

  constructor(context: PipelineContext, request: Request, client: Client) {
    this.#context = context;
    this.#replyContext = context.unrouted;
    this.request = request;
    this.client = client;
  }

  /** The route that the request has found or is trying, or else what stands in for one. */
  get replyContext(): ReplyContext {
    return this.#replyContext;
  }

  start(): void {
    this.#context.inFlight++;
    const paths = readPath(this.request.target);
    if (!paths) {
      this.answer(BAD_PATH, this.#replyContext.gatewayCounter, REFUSED);
      return;
    }
    const path = paths[0] as string;
    this.request.path = path;
    const preflight = this.#context.cors?.preflight(this.request, paths);
    const endpoint = this.#context.endpoints.at(path);
    if (preflight) this.answer(preflight, this.#replyContext.gatewayCounter, REFUSED);
    else if (endpoint) this.#serve(endpoint);
    else this.#route(paths);
  }

  /** Notes the route being tried, so that an unreadable request is refused and counted under it. */
  tries(route: ReplyContext): void {
    this.#replyContext = route;
  }

  /** Starts a request on a given pipeline, without routing. */
  follow(pipeline: Pipeline): void {
    this.#context.inFlight++;
    this.#replyContext = pipeline;
    this.#run(pipeline, 0);
  }

  onClientLeft(): void {
    this.request.abandoned = true;
    this.#relay?.onClientLeft();
  }

  onClientDrained(): void {
    this.#relay?.resume();
  }

  /** Ends the exchange with a reply of the gateway's own, unless a watcher's `instead` replaces it. */
  answer(reply: Reply, requestCounter: RequestCounter, outcome: Outcome): void {
    const other = this.#ended ? undefined : this.watchers?.instead(reply.status, reply.headers);
    this.send(other?.reply ?? reply, other?.layer.requestCounter ?? requestCounter, outcome);
  }

  send(reply: Reply, requestCounter: RequestCounter, outcome: Outcome): void {
    const { request } = this;
    const rendered = this.#replyContext.renderer.render(reply, request);
    const sent =
      request.id === undefined
        ? rendered
        : new Reply(rendered.status, withId(rendered.headers, request), rendered.body, rendered.outcome);
    this.end(requestCounter, reply.outcome, outcome, () => this.client.send(sent), sent.status);
  }

  /** Counts the request, ends its watchers, and then lets `finish` write what is left, if the client is still there. */
  end(
    requestCounter: RequestCounter,
    label: string,
    outcome: Outcome,
    finish?: () => void,
    status = outcome.status,
  ): void {
    if (this.#ended) return;
    this.#ended = true;
    const counted = this.request.abandoned ? 'aborted' : label;
    requestCounter.count(counted);
    this.onEnded?.({ ...requestCounter.labels, outcome: counted, status });
    const watching = this.watchers?.end(outcome);
    this.request.trace?.end({ ...requestCounter.labels, outcome: counted, status }, outcome, watching);
    if (!watching) {
      this.#context.inFlight--;
      if (!this.request.abandoned) finish?.();
      return;
    }
    let finished = false;
    const finishOnce = () => {
      if (!finished && !this.request.abandoned) finish?.();
      finished = true;
    };
    const timer = setTimeout(finishOnce, WATCHER_GRACE_MS);
    watching.then(() => {
      clearTimeout(timer);
      this.#context.inFlight--;
      finishOnce();
    });
  }

  #route(paths: readonly string[]): void {
    let found: RouteLookup<RoutedPipeline>;
    try {
      found = this.#context.router.find(this.request, paths, this);
      if (!(found instanceof Promise)) this.#replyContext = found ?? this.#context.unrouted;
    } catch (error) {
      this.#fail(error);
      return;
    }
    if (found instanceof Promise) {
      found.then(
        () => this.#route(paths),
        (error) => this.#fail(error),
      );
    } else if (!found) {
      this.answer(NO_ROUTE, this.#replyContext.gatewayCounter, REFUSED);
    } else if (found.isUrgent || this.#context.lag.admits()) {
      this.#enter(found);
    } else {
      this.#enqueue(found);
    }
  }

  #enqueue(route: RoutedPipeline): void {
    const { lag, priority } = this.#context;
    if (lag.lagging && priority?.takePriority(this.request)) {
      this.#enter(route);
      return;
    }
    lag.enqueue({
      run: () => this.#enter(route),
      shed: () => {
        // A holder may have queued before the overload began.
        if (priority?.takePriority(this.request)) this.#enter(route);
        else this.answer(OVERLOADED, route.gatewayCounter, REFUSED);
      },
    });
  }

  #enter(route: RoutedPipeline): void {
    this.request.route = route;
    this.request.servers = route.nextServers();
    this.#run(route, 0);
  }

  /** An endpoint reads no body, but may ask who the buyer is. */
  #serve(endpoint: Pipeline): void {
    this.#replyContext = endpoint;
    const preparing = async () => this.#context.sources.prepare(this.request, { token: true });
    if (!this.#context.sources.hasTokens) this.#run(endpoint, 0);
    else
      preparing().then(
        () => this.#run(endpoint, 0),
        (error) => this.#fail(error),
      );
  }

  #run(route: Pipeline, from: number): void {
    const { layers } = route;
    for (let index = from; !this.request.abandoned; index++) {
      const layer = layers[index];
      if (!layer) {
        this.#relay = new Relay(this, route, this.#context);
        this.#relay.start();
        return;
      }
      this.request.trace?.beginStep(layer.requestCounter.labels.plugin);
      let verdict: Verdict | Promise<Verdict>;
      try {
        verdict = layer.step.onRequest(this.request);
      } catch (error) {
        this.#fail(error, layer);
        return;
      }
      if (verdict === undefined) continue;
      if (verdict instanceof Promise) {
        this.#await(verdict, layer, () => this.#run(route, index + 1));
        return;
      }
      if (!this.#applyVerdict(verdict, layer)) return;
    }
    this.end(layers[from - 1]?.requestCounter ?? route.gatewayCounter, 'aborted', CLIENT_LEFT);
  }

  #await(promise: Promise<Verdict>, layer: Layer, proceed: () => void): void {
    const overdue = () => this.#fail(new Error('the step gave no verdict within limits.step_time'), layer);
    const timer = setTimeout(overdue, this.#context.limits.step_time);
    promise.then(
      (verdict) => {
        clearTimeout(timer);
        if (this.#applyVerdict(verdict, layer)) proceed();
      },
      (error) => {
        clearTimeout(timer);
        this.#fail(error, layer);
      },
    );
  }

  /** Returns whether the chain goes on. */
  #applyVerdict(verdict: Verdict, layer: Layer): boolean {
    if (verdict instanceof Reply) {
      this.#refuse(verdict, layer);
    } else if (typeof verdict?.onEnd === 'function') {
      // A watcher that arrives after the step timed out is ended at once, so that it releases what it took.
      if (this.#ended) new Watchers(verdict, layer, undefined).end(FAILED);
      else this.watchers = new Watchers(verdict, layer, this.watchers);
    } else if (verdict !== undefined) {
      this.#fail(new TypeError('a verdict is undefined, a Reply or a watcher with onEnd'), layer);
    }
    return !this.#ended;
  }

  /** A refusal from the step's screen belongs to the step that gave it. */
  #refuse(reply: Reply, layer: Layer): void {
    const screened = refusalOf(this.request);
    if (screened?.refusal !== reply) {
      this.answer(reply, layer.requestCounter, REFUSED);
      return;
    }
    // A route's clients expect that route's `replies:`.
    if (!this.request.route) this.#replyContext = screened.route;
    this.answer(screened.reply, screened.layer.requestCounter, REFUSED);
  }

  #fail(error: unknown, layer?: Layer): void {
    const requestCounter = layer?.requestCounter ?? this.#replyContext.gatewayCounter;
    if (error instanceof Unreadable) {
      this.answer(error.refusal, requestCounter, REFUSED);
      return;
    }
    (layer ?? this.#context).onError(error);
    this.answer(INTERNAL_ERROR, requestCounter, FAILED);
  }
}
