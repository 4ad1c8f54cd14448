import {
  type ClaimState,
  html,
  type Inbound,
  type Pages,
  pageReply,
  type Reply,
  readInline,
  refusal,
  reply,
  wantsPage,
} from 'sluice-gateway/sdk';
import { QUEUE_TEXTS as TEXTS } from './texts.js';

const MAX_POLL_SECONDS = 15;
const SCRIPT = readInline(new URL('./browser.js', import.meta.url));
const NO_STORE = { 'Cache-Control': 'no-store' };

const FAILED = refusal('upstream_failed', {
  detail: 'Your order did not reach the shop. Nothing was ordered.',
  page: { title: TEXTS['failed.title'], advice: TEXTS['failed.advice'], retry: 'none', form: false },
});
const IN_DOUBT = refusal('upstream_timeout', {
  detail: 'The shop did not say whether it took your order.',
  page: { title: TEXTS['in_doubt.title'], advice: TEXTS['in_doubt.advice'], form: false },
});
const GONE = refusal('no_claim', {
  detail: 'Your order was cancelled.',
  page: { title: TEXTS['failed.title'], advice: TEXTS['cancelled.advice'], form: false },
});

/** Whether a browser is loading a page. Some HTTP libraries accept HTML too, but send neither of these headers. */
export const isNavigation = (request: Inbound): boolean =>
  (request.headers.get('sec-fetch-mode') === 'navigate' || request.headers.get('upgrade-insecure-requests') === '1') &&
  wantsPage(request);

export interface Waiting {
  claim: string;
  location: string;
  ahead: number;
  /** Seconds. */
  estimate: number;
}

/** Sends a browser to the order's own address, where a reload is harmless. */
export const seeOrder = (claim: string, location: string, outcome: 'queued' | 'served'): Reply =>
  reply({ status: 303, outcome, headers: { Location: location, 'Sluice-Claim': claim, ...NO_STORE } });

export function stillQueued(
  request: Inbound,
  pages: Pages,
  { claim, location, ahead, estimate }: Waiting,
  outcome: 'queued' | 'served',
): Reply {
  const poll = Math.min(MAX_POLL_SECONDS, Math.max(1, Math.ceil(estimate / 2)));
  const headers = { Location: location, 'Retry-After': String(poll), 'Sluice-Claim': claim, ...NO_STORE };
  const head = { status: 202, outcome, headers };
  if (!wantsPage(request))
    return reply({ ...head, json: { claim, state: 'queued', ahead, estimate_seconds: estimate, location } });
  const page = pages.writerFor(request);
  const wait = page.text(TEXTS['waiting.estimate'], { duration: page.duration(estimate) });
  const content = {
    title: page.text(TEXTS['waiting.title']),
    head: html`<noscript><meta http-equiv="refresh" content="${poll};url=${location}"></noscript>`,
    body: html`<p>${page.text(TEXTS['waiting.advice'])}</p>
      <p class="note" id="wait" data-poll="${poll}" data-location="${location}">${wait}</p>`,
    script: SCRIPT,
    shopLink: false,
  };
  return pageReply(page, content, head);
}

/** For an order that has left the queue, when the shop's own answer is not available. */
export function withoutAnswer(request: Inbound, pages: Pages, claim: string, state: ClaimState): Reply {
  if (state === 'failed') return FAILED;
  if (state === 'in_doubt') return IN_DOUBT;
  if (state !== 'held' && state !== 'sold' && state !== 'expired') return GONE;
  if (!wantsPage(request)) return reply({ headers: NO_STORE, json: { claim, state } });
  const page = pages.writerFor(request);
  return pageReply(page, {
    title: page.text(TEXTS['taken.title']),
    body: html`<p>${page.text(TEXTS['taken.advice'])}</p>`,
  });
}
