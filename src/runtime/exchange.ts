import { type Outcome, Reply, refusal, Unreadable, type Verdict } from '../sdk/index.js';
import type { Ending } from './access-log.js';
import type { Dispatcher } from './dispatcher.js';
import type { Tally } from './meters.js';
import { readPath } from './path.js';
import type { Client } from './ports.js';
import { Relay } from './relay.js';
import type { Request } from './request.js';
import { withId } from './request-id.js';
import type { Course, Exit, Layer, Route } from './routes.js';
import { Watchers } from './watchers.js';

/** How long a client's last byte waits for watchers, so that its next request finds the claim settled. */
const WATCHER_GRACE = 2000;

const BAD_PATH = refusal('bad_request', { detail: 'The path has a dot segment, a fragment or a NUL.' });
const NO_ROUTE = refusal('no_route');
const OVERLOADED = refusal('overloaded', { retryAfter: 1 });
const INTERNAL_ERROR = refusal('internal_error');

const REFUSED: Outcome = { delivery: 'unsent' };
const FAILED: Outcome = { delivery: 'unsent', fault: 'gateway' };
const LEFT: Outcome = { delivery: 'unsent', fault: 'client' };

/**
 * One request, from its route through the chain to its end, which comes exactly once.
 * Nothing here makes a promise unless a step or the body has to be waited for.
 */
export class Exchange {
  readonly request: Request;
  readonly client: Client;
  watchers: Watchers | undefined;
  onEnded: ((ending: Ending) => void) | undefined;
  readonly #dispatcher: Dispatcher;
  #exit: Exit;
  #relay: Relay | undefined;
  #ended = false;
  /** A `shed` that waits to see whether the buyer is paying for a held unit. */
  #deferred: { reply: Reply; tally: Tally } | undefined;
  #paying = false;

  constructor(dispatcher: Dispatcher, request: Request, client: Client) {
    this.#dispatcher = dispatcher;
    this.#exit = dispatcher.unrouted;
    this.request = request;
    this.client = client;
  }

  start(): void {
    this.#dispatcher.inFlight++;
    const paths = readPath(this.request.target);
    if (!paths) {
      this.answer(BAD_PATH, this.#exit.gatewayTally, REFUSED);
      return;
    }
    const path = paths[0] as string;
    this.request.path = path;
    const endpoint = this.#dispatcher.endpointAt(path);
    if (endpoint) this.#serve(endpoint);
    else this.#route(paths);
  }

  /** A request that turns out to be unreadable is refused in the name of the route that was being tried. */
  tries(route: Route): void {
    this.#exit = route;
  }

  /** Starts a request whose way is already known. */
  follow(course: Course): void {
    this.#dispatcher.inFlight++;
    this.#exit = course;
    this.#run(course, 0);
  }

  onClientLeft(): void {
    this.request.abandoned = true;
    this.#relay?.onClientLeft();
  }

  onClientDrained(): void {
    this.#relay?.resume();
  }

  /** Ends the exchange with an answer of the gateway's own, unless a watcher has a better one. */
  answer(reply: Reply, tally: Tally, outcome: Outcome): void {
    const other = this.#ended ? undefined : this.watchers?.instead(reply.status, reply.headers);
    this.send(other?.reply ?? reply, other?.layer.tally ?? tally, outcome);
  }

  send(reply: Reply, tally: Tally, outcome: Outcome): void {
    const { request } = this;
    const worded = this.#exit.phrasebook.word(reply, request.headers);
    const sent =
      request.id === undefined
        ? worded
        : new Reply(worded.status, withId(worded.headers, request), worded.body, worded.outcome);
    this.end(tally, reply.outcome, outcome, () => this.client.send(sent), sent.status);
  }

  /** Counts the request, ends its watchers, and then lets `finish` write what is left, if the client is still there. */
  end(tally: Tally, label: string, outcome: Outcome, finish?: () => void, status = outcome.status): void {
    if (this.#ended) return;
    this.#ended = true;
    const counted = this.request.abandoned ? 'aborted' : label;
    tally.count(counted);
    this.onEnded?.({ ...tally.labels, outcome: counted, status });
    const watching = this.watchers?.end(outcome);
    if (!watching) {
      this.#dispatcher.inFlight--;
      if (!this.request.abandoned) finish?.();
      return;
    }
    let finished = false;
    const finishOnce = () => {
      if (!finished && !this.request.abandoned) finish?.();
      finished = true;
    };
    const timer = setTimeout(finishOnce, WATCHER_GRACE);
    watching.then(() => {
      clearTimeout(timer);
      this.#dispatcher.inFlight--;
      finishOnce();
    });
  }

  #route(paths: readonly string[]): void {
    let found: Route | Promise<void> | undefined;
    try {
      found = this.#dispatcher.router.find(this.request, paths, this);
      if (!(found instanceof Promise)) this.#exit = found ?? this.#dispatcher.unrouted;
    } catch (error) {
      this.#fail(error);
      return;
    }
    if (found instanceof Promise) {
      found.then(
        () => this.#route(paths),
        (error) => this.#fail(error),
      );
    } else if (found && found.lastPayment < 0 && this.#dispatcher.lag.sheds()) {
      this.answer(OVERLOADED, found.gatewayTally, REFUSED);
    } else if (found) {
      this.request.servers = found.nextServers();
      this.#run(found, 0);
    } else {
      this.answer(NO_ROUTE, this.#exit.gatewayTally, REFUSED);
    }
  }

  /** An endpoint reads no body, but may ask who the buyer is. */
  #serve(endpoint: Course): void {
    this.#exit = endpoint;
    const preparing = async () => this.#dispatcher.sources.prepare(this.request, { token: true });
    if (!this.#dispatcher.sources.hasTokens) this.#run(endpoint, 0);
    else
      preparing().then(
        () => this.#run(endpoint, 0),
        (error) => this.#fail(error),
      );
  }

  #run(route: Course, from: number): void {
    const { layers } = route;
    for (let index = from; !this.request.abandoned; index++) {
      if (this.#deferred && index > (route.lastPayment ?? -1)) {
        this.answer(this.#deferred.reply, this.#deferred.tally, REFUSED);
        return;
      }
      const layer = layers[index];
      if (!layer) {
        this.#relay = new Relay(this, route, this.#dispatcher);
        this.#relay.start();
        return;
      }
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
      if (!this.#obey(verdict, layer)) return;
    }
    this.end(layers[from - 1]?.tally ?? route.gatewayTally, 'aborted', LEFT);
  }

  #await(promise: Promise<Verdict>, layer: Layer, proceed: () => void): void {
    const overdue = () => this.#fail(new Error('the step gave no verdict within limits.step_time'), layer);
    const timer = setTimeout(overdue, this.#dispatcher.limits.step_time);
    promise.then(
      (verdict) => {
        clearTimeout(timer);
        if (this.#obey(verdict, layer)) proceed();
      },
      (error) => {
        clearTimeout(timer);
        this.#fail(error, layer);
      },
    );
  }

  /** Returns whether the chain goes on. */
  #obey(verdict: Verdict, layer: Layer): boolean {
    if (verdict instanceof Reply) {
      if (verdict.outcome !== 'shed' || !this.#spare(verdict, layer)) this.answer(verdict, layer.tally, REFUSED);
    } else if (typeof verdict?.onEnd === 'function') {
      if (layer.pays) {
        this.#paying = true;
        this.#deferred = undefined;
      }
      // A watcher that comes after the step's time ran out still gives back what it took.
      if (this.#ended) new Watchers(verdict, layer, undefined).end(FAILED);
      else this.watchers = new Watchers(verdict, layer, this.watchers);
    } else if (verdict !== undefined) {
      this.#fail(new TypeError('a verdict is undefined, a Reply or a watcher with onEnd'), layer);
    }
    return !this.#ended;
  }

  /** A buyer who is paying for a held unit is never shed. Returns whether this is one, or may turn out to be. */
  #spare(reply: Reply, layer: Layer): boolean {
    if (this.#paying) return true;
    const { layers = [], lastPayment = -1 }: Partial<Course> = this.#exit;
    if (lastPayment < 0 || layers.indexOf(layer) >= lastPayment) return false;
    this.#deferred ??= { reply, tally: layer.tally };
    this.request.shed = true;
    return true;
  }

  #fail(error: unknown, layer?: Layer): void {
    const tally = layer?.tally ?? this.#exit.gatewayTally;
    if (error instanceof Unreadable) {
      this.answer(error.refusal, tally, REFUSED);
      return;
    }
    (layer ?? this.#dispatcher).onError(error);
    this.answer(INTERNAL_ERROR, tally, FAILED);
  }
}
