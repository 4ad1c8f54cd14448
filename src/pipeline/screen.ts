import { Request } from '../fields/request.js';
import { within } from '../lib/deadline.js';
import { type Outcome, Refusal, Reply, refusal, Unreadable, type Verdict } from '../sdk/index.js';
import type { Layer, ReplyContext } from './pipeline.js';
import { Watchers } from './watchers.js';

const INTERNAL_ERROR = refusal('internal_error');
/** Stands for a reply that is no `Refusal`, until the exchange sends that reply in its place. */
const OTHER_REPLY = refusal('blocked');
const UNSENT: Outcome = { delivery: 'unsent' };

/** How a step of another route has stopped a request. */
interface ScreenRefusal {
  /** What the screen returned. */
  readonly refusal: Refusal;
  readonly reply: Reply;
  readonly layer: Layer;
  readonly route: ReplyContext;
}

/** Keeps a screen's refusal with its request, for the exchange that sends it. */
export const refusalOf = (request: Request) => request.screenRefusal as ScreenRefusal | undefined;

/**
 * Runs some steps of `route` for a request that is not on it. They get a copy, so that nothing they edit reaches the
 * shop, and their watchers end with the verdict. Nothing here makes a promise unless a step does.
 */
export class Screening {
  readonly #request: Request;
  readonly #copy: Request;
  readonly #route: ReplyContext;
  readonly #layers: readonly Layer[];
  readonly #stepTime: number;
  #watchers: Watchers | undefined;
  #ended = false;

  constructor(request: Request, route: ReplyContext, layers: readonly Layer[], stepTime: number) {
    const { method, target, headers, sender, bytes, path, servers, id, user, account, claims, newVisitor } = request;
    this.#request = request;
    this.#copy = new Request(method, target, headers, sender, bytes);
    Object.assign(this.#copy, { path, servers, id, user, account, claims, newVisitor });
    this.#route = route;
    this.#layers = layers;
    this.#stepTime = stepTime;
  }

  run(from = 0): Refusal | undefined | Promise<Refusal | undefined> {
    for (let index = from; index < this.#layers.length; index++) {
      const layer = this.#layers[index] as Layer;
      const verdict = this.#ask(layer);
      if (verdict instanceof Promise)
        return verdict.then((reply) => (reply ? this.#refuse(reply, layer) : this.run(index + 1)));
      if (verdict) return this.#refuse(verdict, layer);
    }
    this.#end();
    return undefined;
  }

  #ask(layer: Layer): Reply | undefined | Promise<Reply | undefined> {
    try {
      const verdict = layer.step.onRequest(this.#copy);
      if (!(verdict instanceof Promise)) return this.#apply(verdict, layer);
      const applied = verdict.then((known) => this.#apply(known, layer));
      return within(this.#stepTime, applied, { setting: 'limits.step_time' }).catch((error) => replyTo(error, layer));
    } catch (error) {
      return replyTo(error, layer);
    }
  }

  #apply(verdict: Verdict, layer: Layer): Reply | undefined {
    if (verdict === undefined || verdict instanceof Reply) return verdict;
    if (typeof verdict?.onEnd !== 'function')
      throw new TypeError('a verdict is undefined, a Reply or a watcher with onEnd');
    // A watcher that arrives after the step timed out is ended at once, so that it releases what it took.
    if (this.#ended) new Watchers(verdict, layer, undefined).end(UNSENT);
    else this.#watchers = new Watchers(verdict, layer, this.#watchers);
    return undefined;
  }

  #refuse(reply: Reply, layer: Layer): Refusal {
    const refusal = reply instanceof Refusal ? reply : OTHER_REPLY;
    this.#request.screenRefusal = { refusal, reply, layer, route: this.#route } satisfies ScreenRefusal;
    this.#end();
    return refusal;
  }

  #end(): void {
    this.#ended = true;
    this.#request.account ??= this.#copy.account;
    this.#request.newVisitor ??= this.#copy.newVisitor;
    this.#watchers?.end(UNSENT);
  }
}

/** The reply to what a step has thrown. */
export function replyTo(error: unknown, layer: Pick<Layer, 'onError'>): Refusal {
  if (error instanceof Unreadable) return error.refusal;
  layer.onError(error);
  return INTERNAL_ERROR;
}
