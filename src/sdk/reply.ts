import { Headers, type ReadonlyHeaders } from './headers.js';
import type { PageContent, PageWriter } from './pages/page-writer.js';
import { PLAIN_WRITER } from './pages/pages.js';
import { type PageAudience, type RefusalPage, refusalPage } from './pages/refusal-page.js';
import { REASONS, type Reason } from './reasons.js';

/** How a request that was not refused is counted, when the gateway answered it. */
export type Served = 'hit' | 'stale' | 'served' | 'queued';

/** An operator's own status, headers or body for a refusal: an entry of `replies:`. */
export interface Wording {
  status?: number;
  headers?: Record<string, string>;
  body?: string;
  json?: unknown;
}

/** A complete answer. Build it once and return it many times: its bytes are kept. */
export class Reply {
  readonly status: number;
  readonly headers: ReadonlyHeaders;
  readonly body: Buffer;
  readonly outcome: Reason | Served;

  constructor(status: number, headers: ReadonlyHeaders, body: Buffer, outcome: Reason | Served) {
    if (!Number.isInteger(status) || status < 200 || status > 599) throw new RangeError('a status is 200 to 599');
    this.status = status;
    this.headers = headers.endToEnd();
    this.body = body;
    this.outcome = outcome;
  }
}

export interface ReplyOptions extends Wording {
  outcome?: Served;
}

/** An answer that is no refusal. */
export function reply({ outcome = 'served', ...wording }: ReplyOptions): Reply {
  const content = contentOf(wording);
  return new Reply(wording.status ?? 200, headersOf({}, content, wording), content?.body ?? Buffer.alloc(0), outcome);
}

/** A page that is no refusal. No cache may store it, unless `headers` says otherwise. */
export function pageReply(
  page: PageWriter,
  content: PageContent | Buffer,
  { status = 200, outcome = 'served', headers }: Pick<ReplyOptions, 'status' | 'outcome' | 'headers'> = {},
): Reply {
  const written = pageContent(page, content);
  return new Reply(status, headersOf({ 'Cache-Control': 'no-store' }, written, { headers }), written.body, outcome);
}

export interface RefusalOptions {
  /** Seconds, where waiting helps. */
  retryAfter?: number;
  /** Says more than the reason does. It is shown to clients. */
  detail?: string;
  /** More members for the JSON body. */
  members?: Record<string, unknown>;
  /** Replaces the reason's usual status. */
  status?: number;
  /** More headers, which stay under any wording. */
  headers?: Record<string, string>;
  /** Takes precedence over `replies:`. */
  wording?: Wording;
  /** With `retryAfter`, the time in epoch milliseconds to which the page counts down. */
  opensAt?: number;
  /**
   * Other texts for a browser's page, or a page of your own. A function runs once for each language and `isForm`,
   * and may return a whole document as bytes.
   */
  page?: RefusalPage | ((audience: PageAudience) => PageContent | Buffer);
}

const PLAIN_AUDIENCE: PageAudience = { page: PLAIN_WRITER, isForm: false };

/** A reply with a reason. Its body is JSON; `worded` gives the form that `replies:` and the client call for. */
export class Refusal extends Reply {
  readonly reason: Reason;
  readonly #options: RefusalOptions;

  constructor(reason: Reason, options: RefusalOptions) {
    super(...render(reason, options, options.wording ?? {}, problem), reason);
    this.reason = reason;
    this.#options = options;
  }

  /** A copy whose page has these options too. A subclass, or one with a page of its own, is returned as it is. */
  withPage(page: RefusalPage): Refusal {
    const { page: own } = this.#options;
    if (typeof own === 'function' || this.constructor !== Refusal) return this;
    return new Refusal(this.reason, { ...this.#options, page: { ...own, ...page } });
  }

  worded(wording: Wording | undefined, form: 'json' | 'page', audience = PLAIN_AUDIENCE): Reply {
    const { reason } = this;
    const options = this.#options;
    const { page: own = {} } = options;
    const page = () =>
      pageContent(
        audience.page,
        typeof own === 'function' ? own(audience) : refusalPage(reason, options, own, audience),
      );
    const chosen = options.wording ?? wording ?? {};
    return new Reply(...render(reason, options, chosen, form === 'page' ? page : problem), reason);
  }
}

export const refusal = (reason: Reason, options: RefusalOptions = {}): Refusal => new Refusal(reason, options);

interface Content {
  headers: Readonly<Record<string, string>>;
  body: Buffer;
}

type RefusalRenderer = (reason: Reason, status: number, options: RefusalOptions) => Content;

function render(
  reason: Reason,
  options: RefusalOptions,
  wording: Wording,
  form: RefusalRenderer,
): [number, Headers, Buffer] {
  const status = wording.status ?? options.status ?? REASONS[reason][0];
  const content = contentOf(wording) ?? form(reason, status, options);
  const standard: Record<string, string> = { 'Sluice-Reason': reason, 'Cache-Control': 'no-store', ...options.headers };
  if (options.retryAfter !== undefined) standard['Retry-After'] = String(Math.ceil(options.retryAfter));
  return [status, headersOf(standard, content, wording), content.body];
}

function contentOf({ body, json }: Wording): Content | undefined {
  if (json !== undefined)
    return { headers: { 'Content-Type': 'application/json' }, body: Buffer.from(JSON.stringify(json)) };
  if (body !== undefined) return { headers: { 'Content-Type': 'text/plain; charset=utf-8' }, body: Buffer.from(body) };
  return undefined;
}

function headersOf(standard: Record<string, string>, content: Content | undefined, wording: Wording): Headers {
  const headers = Headers.from({ ...standard, ...content?.headers });
  for (const [name, value] of Object.entries(wording.headers ?? {})) headers.set(name, value);
  return headers;
}

const problem: RefusalRenderer = (reason, status, { detail, members }) => ({
  headers: { 'Content-Type': 'application/problem+json' },
  body: Buffer.from(JSON.stringify({ title: REASONS[reason][1], status, reason, detail, ...members })),
});

function pageContent(page: PageWriter, content: PageContent | Buffer): Content {
  const headers = { 'Content-Type': 'text/html; charset=utf-8', Vary: 'Accept, Accept-Language' };
  // A whole document, such as a merchant's template, is in a language of its own.
  if (Buffer.isBuffer(content)) return { headers, body: content };
  return { headers: { ...headers, 'Content-Language': page.language }, body: Buffer.from(page.document(content)) };
}

export { escapeHtml } from './pages/html.js';
