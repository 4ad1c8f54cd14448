import type { Replies } from '../config/config.js';
import { type Inbound, Refusal, type Reply } from '../sdk/index.js';
import type { PageWriter } from '../sdk/pages/page-writer.js';
import { type Pages, wantsPage } from '../sdk/pages/pages.js';

/** A plugin may keep a refusal for each second of Retry-After, and each can be asked for in every language. */
const MAX_CACHED_PAGES = 1024;

/** The pages of one language, for a GET or HEAD and for a form. */
type PageCache = readonly [forGet: WeakMap<Refusal, Reply>, forForm: WeakMap<Refusal, Reply>];

/** Renders refusals as one route's `replies:` says, and caches each result. */
export class ReplyRenderer {
  readonly #replies: Replies;
  readonly #pages: Pages;
  readonly #asJson = new WeakMap<Refusal, Reply>();
  readonly #asPages = new Map<PageWriter, PageCache>();
  #cachedPages = 0;

  constructor(replies: Replies, pages: Pages) {
    this.#replies = replies;
    this.#pages = pages;
  }

  render(reply: Reply, request?: Pick<Inbound, 'method' | 'headers'>): Reply {
    if (!(reply instanceof Refusal)) return reply;
    if (request && wantsPage(request)) return this.#page(reply, request);
    let rendered = this.#asJson.get(reply);
    if (!rendered) {
      rendered = reply.worded(this.#replies[reply.reason], 'json');
      this.#asJson.set(reply, rendered);
    }
    return rendered;
  }

  #page(refusal: Refusal, request: Pick<Inbound, 'method' | 'headers'>): Reply {
    const page = this.#pages.writerFor(request);
    const isForm = request.method !== 'GET' && request.method !== 'HEAD';
    const known = this.#asPages.get(page)?.[isForm ? 1 : 0].get(refusal);
    if (known) return known;
    if (++this.#cachedPages % MAX_CACHED_PAGES === 0) this.#asPages.clear();
    const rendered = refusal.worded(this.#replies[refusal.reason], 'page', { page, isForm });
    const cache = this.#asPages.get(page) ?? [new WeakMap(), new WeakMap()];
    cache[isForm ? 1 : 0].set(refusal, rendered);
    this.#asPages.set(page, cache);
    return rendered;
  }
}

/** For subrequests, whose caller needs the `Refusal` itself and not a rendered reply. */
export const NO_RENDERING: Pick<ReplyRenderer, 'render'> = { render: (reply) => reply };
