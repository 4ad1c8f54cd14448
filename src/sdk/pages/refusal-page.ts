import { REASONS, type Reason } from '../reasons.js';
import { COMMON_TEXTS } from './common-texts.js';
import { type Html, html } from './html.js';
import type { PageContent, PageWriter } from './page-writer.js';
import { REFUSAL_TEXTS } from './refusal-texts.js';
import { readInline } from './style.js';
import type { PageText, PageTexts } from './texts.js';

/** A longer wait is left to the shopper, unless it is for the start of a sale. */
const MAX_AUTO_RETRY_SECONDS = 300;

const RETRY_SCRIPT = readInline(new URL('./retry.js', import.meta.url));

/** The page's way to try a GET again: by itself, by a button, or not at all. No page ever resends a form. */
type Retry = 'auto' | 'manual' | 'none';

/** Only a request that did not reach the shop is tried again by itself: in some shops, even a GET orders. */
const RETRIES: Partial<Record<Reason, Retry>> = {
  not_started: 'auto',
  waiting: 'auto',
  all_held: 'auto',
  rate_limited: 'auto',
  shed: 'auto',
  overloaded: 'auto',
  switched_off: 'auto',
  circuit_open: 'auto',
  store_unavailable: 'auto',
  sale_frozen: 'auto',
  no_user: 'manual',
  internal_error: 'manual',
  upstream_failed: 'manual',
  upstream_timeout: 'manual',
};

const MAY_HAVE_WORKED: readonly Reason[] = ['internal_error', 'upstream_failed', 'upstream_timeout'];

/** What a refusal's page says in place of what is usual for its reason. */
export interface RefusalPage {
  /** What happened. */
  readonly title?: PageText;
  /** What to do. With this or `title`, the page leaves out the refusal's `detail`, which is in English. */
  readonly advice?: PageText;
  readonly retry?: Retry;
  /** The note that tells what became of a form. `false` leaves it out. */
  readonly form?: 'not_sent' | 'maybe_sent' | false;
  /** More for the `<head>`. */
  readonly head?: Html;
}

/** For whom a refusal's page is written. */
export interface PageAudience {
  readonly page: PageWriter;
  /** The request was neither a GET nor a HEAD, so reloading the page would send it again. */
  readonly isForm: boolean;
}

interface RefusalFacts {
  readonly retryAfter?: number;
  readonly opensAt?: number;
  readonly detail?: string;
}

export function refusalPage(
  reason: Reason,
  { retryAfter, opensAt, detail }: RefusalFacts,
  own: RefusalPage,
  { page, isForm }: PageAudience,
): PageContent {
  const usual: Partial<PageTexts> = REFUSAL_TEXTS;
  const {
    title = usual[`${reason}.title`],
    advice = usual[`${reason}.advice`],
    retry = RETRIES[reason] ?? 'none',
    form = MAY_HAVE_WORKED.includes(reason) ? 'maybe_sent' : 'not_sent',
  } = own;
  const wait = Math.ceil(retryAfter ?? 0);
  const opens = opensAt !== undefined && wait > 0;
  const isAuto = retry === 'auto' && !isForm && (opens || wait <= MAX_AUTO_RETRY_SECONDS);
  // The usual advice is to try again, which the note on such a form warns against.
  const isInDoubt = isForm && form === 'maybe_sent' && !own.advice;
  const action = isForm ? backToForm(page) : retry !== 'none' && tryAgain(page, isAuto);
  return {
    title: title ? page.text(title) : REASONS[reason][1],
    head: own.head,
    body: html`<div id="refusal" data-wait="${wait}">
      ${detail && !own.title && !own.advice && html`<p lang="en">${detail}</p>`}
      ${opens && opening(page, opensAt, wait)}
      ${isForm && form && html`<p class="note">${page.text(COMMON_TEXTS[form])}</p>`}
      ${advice && !isInDoubt && html`<p>${page.text(advice)}</p>`}
      ${!opens && wait >= 10 && html`<p>${page.text(COMMON_TEXTS.wait, { duration: page.duration(wait) })}</p>`}
      ${action}
      <p class="small">${page.text(COMMON_TEXTS.reason, { reason })}</p></div>`,
    script: isAuto || opens ? RETRY_SCRIPT : undefined,
  };
}

function opening(page: PageWriter, opensAt: number, wait: number): Html {
  const countdown = html`<strong class="figure" role="timer">${page.duration(wait)}</strong>`;
  return html`<div id="opening"><p>${page.text(COMMON_TEXTS.opens_at, { time: page.time(opensAt) })}</p>
    <p>${page.text(COMMON_TEXTS.opens_in, { countdown })}</p></div>
    <template id="open">${page.text(COMMON_TEXTS.open_now)}</template><p class="spoken" id="news" role="status"></p>`;
}

function tryAgain(page: PageWriter, isAuto: boolean): Html {
  const button = html`<p><a class="button" href="">${page.text(COMMON_TEXTS.try_again)}</a></p>`;
  if (!isAuto) return button;
  return html`<div role="status"><p id="retrying" hidden>${page.text(COMMON_TEXTS.retrying)}</p>
    <p id="stopped" hidden>${page.text(COMMON_TEXTS.retries_stopped)}</p></div>${button}
    <p><button class="button quiet" id="stop" hidden>${page.text(COMMON_TEXTS.stop_retrying)}</button></p>`;
}

/** The way back to a form that was stopped. Going back in the history keeps what the shopper has typed. */
export const backToForm = (page: PageWriter): Html =>
  html`<p class="scripted"><button class="button" onclick="history.back()">${page.text(COMMON_TEXTS.back_to_form)}</button></p>
    <noscript><style>.scripted{display:none}</style><p>${page.text(COMMON_TEXTS.use_back_button)}</p></noscript>`;
