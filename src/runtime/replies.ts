import type { Replies } from '../config/config.js';
import { type ReadonlyHeaders, Refusal, type Reply } from '../sdk/index.js';

/** Puts refusals in the words of one route's `replies:`, once each. */
export class Phrasebook {
  readonly #replies: Replies;
  readonly #forms = { json: new WeakMap<Refusal, Reply>(), page: new WeakMap<Refusal, Reply>() };

  constructor(replies: Replies) {
    this.#replies = replies;
  }

  word(reply: Reply, requestHeaders?: ReadonlyHeaders): Reply {
    if (!(reply instanceof Refusal)) return reply;
    const form = requestHeaders?.get('accept')?.includes('text/html') ? 'page' : 'json';
    let worded = this.#forms[form].get(reply);
    if (!worded) {
      worded = reply.worded(this.#replies[reply.reason], form);
      this.#forms[form].set(reply, worded);
    }
    return worded;
  }
}

/** For the gateway's own requests, whose sender wants the reason and not the words. */
export const AS_THEY_ARE: Pick<Phrasebook, 'word'> = { word: (reply) => reply };
