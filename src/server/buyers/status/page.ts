import { html, type PageContent, type PageWriter, readInline } from '../../../sdk/index.js';
import { type BuyerSummary, pollAfter } from './summary.js';
import { BUYER_TEXTS } from './texts.js';

const SCRIPT = readInline(new URL('./page.browser.js', import.meta.url));

/** Without scripts the whole page reloads, which must leave time to read it. */
const MIN_REFRESH_SECONDS = 3;

/** `isRepeat` says that the buyer has come from a request that was refused, and so ordered nothing. */
export function statusPage(page: PageWriter, summary: BuyerSummary, now: number, isRepeat: boolean): PageContent {
  const { state, units, holdUntil, isOrdered, isRecent } = summary;
  const wait = pollAfter(summary, now);
  const quantity = state === 'none' || state === 'unknown' || state === 'expired' ? undefined : units?.[state];
  // The buyer may be waiting for the result of a later order, which the shop has rejected.
  const topic = state === 'bought' && !isRecent ? 'bought_earlier' : state;
  const advice = state === 'checking' && holdUntil !== undefined ? 'unconfirmed' : topic;
  const title = state === 'held' && isOrdered ? 'bought' : topic;
  return {
    title: page.text(BUYER_TEXTS[`${title}.title`]),
    body: html`<div id="buyer" data-state="${state}" data-wait="${wait ?? 0}">
      <p>${page.text(BUYER_TEXTS[`${advice}.advice`], { time: holdUntil !== undefined && page.time(holdUntil) })}</p>
      ${quantity && html`<p><strong>${page.text(BUYER_TEXTS.quantity, { quantity })}</strong></p>`}
      ${quantity && isRepeat && html`<p class="note">${page.text(BUYER_TEXTS.repeat)}</p>`}</div>`,
    head:
      wait && html`<noscript><meta http-equiv="refresh" content="${Math.max(wait, MIN_REFRESH_SECONDS)}"></noscript>`,
    script: wait ? SCRIPT : undefined,
  };
}
