import { readFileSync } from 'node:fs';
import { type ClaimState, MAX_RELEASED } from '../../../ledger/model/records.js';
import { Html, type HtmlValue, html } from '../../../sdk/pages/html.js';
import { salesChart } from './chart.js';
import type { SaleFacts } from './facts.js';
import { ledgerFaults, trafficFaults } from './faults.js';
import { clockIn, counted, number, share, span } from './format.js';
import type { SaleStory } from './story.js';
import { MAX_WINDOW_MS, type SaleTraffic } from './traffic.js';

const STYLE = new Html(readFileSync(new URL('./page.css', import.meta.url), 'utf8'));
const POLICY = "default-src 'none'; style-src 'unsafe-inline'";

const FINISHED = ['ended', 'sold_out', 'archived'];

const STATE_NAMES: Record<ClaimState, string> = {
  sold: 'Sold',
  refunded: 'Refunded',
  expired: 'Expired: the hold ran out',
  released: 'Released: refused by the shop, given back or cancelled',
  failed: 'Failed: given up in the queue',
  refund_due: 'Refund due',
  in_doubt: 'In doubt',
  held: 'Still held',
  queued: 'Still queued',
};

const CHANGE_NAMES: Record<string, string> = {
  opened: 'Opened in the ledger',
  begun: 'First claim',
  all_taken: 'Every unit held or sold',
  sold_out: 'Sold out',
  shop_sold_out: 'The shop has run out',
  adjusted: 'Stock adjusted',
  joined: 'A gateway joined',
  leaving: 'A gateway offered its journal',
  left: 'A gateway left',
};

export interface ReportContents {
  facts: SaleFacts;
  story: SaleStory;
  /** Undefined unless Prometheus was asked. */
  traffic: SaleTraffic | undefined;
  zone: string;
  now: number;
}

type ReportPart = (contents: ReportContents, clock: (time: number) => string) => Html;

const note = (text: HtmlValue) => html`<p class="note">${text}</p>`;
const unknown = (text: string) => html`<p class="unknown">${text}</p>`;

const table = (heads: string[], rows: HtmlValue[][]) => html`<table>
  <thead><tr>${heads.map((head) => html`<th scope="col">${head}</th>`)}</tr></thead>
  <tbody>${rows.map((cells) => html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
  </table>`;

const barRow = (name: string, count: number, whole: number): HtmlValue[] => [
  html`${name}${count > 0 && html`<div class="bar" style="width:${((100 * count) / whole).toFixed(1)}%"></div>`}`,
  number(count),
  share(count, whole),
];

/** Prometheus may have been asked, and have had nothing. */
const scraped = ({ traffic }: ReportContents) => (traffic?.gateways ? traffic : undefined);

function faultsOf(contents: ReportContents, clock: (time: number) => string): string[] {
  const { facts, traffic } = contents;
  return [...ledgerFaults(facts, clock), ...(traffic ? trafficFaults(traffic, clock) : [])];
}

const headline: ReportPart = (contents, clock) => {
  const { sale, tally } = contents.facts;
  const { start, startsBy, allTakenMs, sellOut, wholeTimeline } = contents.story;
  const hasLevels = wholeTimeline?.has_levels === true;
  const isSoldOut = sale.sold > 0 && sale.sold >= sale.stock;
  const notSoldOut = !hasLevels && isSoldOut ? 'Unknown' : 'Not reached';
  const figures = {
    'Units sold': `${number(sale.sold)} of ${number(sale.stock)}`,
    'Every unit taken after': allTakenMs === undefined ? (hasLevels ? 'Not reached' : 'Unknown') : span(allTakenMs),
    'Sold out after': sellOut ? `${span(sellOut.ms)}${sellOut.isExact ? '' : ' or more'}` : notSoldOut,
    'Buyers with a claim': number(tally.buyers),
  };
  const since = startsBy === 'starts_at' ? "the sale's start" : 'the first claim';
  return html`<dl>${Object.entries(figures).map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>
    ${
      start !== undefined &&
      note([
        `Times count from ${since}, at ${clock(start)}, to the first time that each was reached. A unit is taken while it is held, in doubt or sold.`,
        sellOut?.isExact === false && ' Without all events, it is only known when the last sold unit was claimed.',
      ])
    }`;
};

const requests: ReportPart = (contents, clock) => {
  const traffic = scraped(contents);
  if (!traffic) {
    const why = contents.traffic
      ? 'Prometheus has no figures of a gateway for the time of this sale.'
      : 'The ledger has no record of a request that got no claim. To count them, make the report with --prometheus URL.';
    return unknown(`How many requests came, and which layer refused them, is unknown. ${why}`);
  }
  const all = traffic.requests.reduce((sum, { count }) => sum + count, 0);
  const rows = traffic.requests.map(({ plugin, outcome, count }) =>
    barRow(outcome === 'forwarded' ? 'Answered by the shop' : `${plugin}: ${outcome}`, count, all),
  );
  return html`${table(['Requests, by the layer that ended them', 'Count', 'Share'], [barRow('All', all, all), ...rows])}
    ${note([
      `From Prometheus: ${counted(traffic.gateways, 'gateway')}, from ${clock(traffic.from)} to ${clock(traffic.to)}, give or take one scrape.`,
      traffic.isCutShort && ` That is only the first ${span(MAX_WINDOW_MS)} of the sale.`,
      ' Requests are not counted by sale, so these are of every route, and of any other sale at that time.',
      ' What a gateway counted after its last scrape is missing.',
      traffic.polls > 0 && ` Left out: ${counted(traffic.polls, 'request')} for Sluice's own addresses, such as polls.`,
    ])}`;
};

const claims: ReportPart = ({ facts: { tally, source } }) => {
  const steps = { 'Got a claim': tally.claims, 'Became an order': tally.ordered, Sold: tally.states.sold.claims };
  const ends = Object.entries(STATE_NAMES).flatMap(([state, name]) => {
    const { claims, units } = tally.states[state as ClaimState];
    return claims > 0 ? [[name, number(claims), number(units)]] : [];
  });
  const mayHaveForgotten = tally.states.released.claims >= MAX_RELEASED;
  return html`${table(
    ['Claims, by how far they got', 'Count', 'Share'],
    Object.entries(steps).map(([name, count]) => barRow(name, count, tally.claims)),
  )}
    ${ends.length > 0 && table(['Claims, by how they ended', 'Count', 'Units'], ends)}
    ${note(`From the claims in ${source}.`)}
    ${mayHaveForgotten && unknown(`The ledger keeps ${number(MAX_RELEASED)} released claims, so there may have been more.`)}`;
};

const salesOverTime: ReportPart = ({ facts: { sale }, story: { sales, start } }, clock) => {
  if (start === undefined || sales.periods.length === 0) return html`<p>No unit was claimed.</p>`;
  const rows = sales.periods.map(({ at, claimed, sold }) => [clock(at), number(claimed), number(sold)]);
  return html`${salesChart(sales, start, sale.stock)}
    ${note(
      html`Running totals of units <b class="claimed">claimed</b> (dashed) and <b class="sold">sold</b> (solid), in steps
      of ${span(sales.period_ms)}. The dotted line is the final stock.
      ${sales.source === 'events' && "From the sale's events. A unit that came back counts again when it goes again."}`,
    )}
    ${
      sales.source === 'claims' &&
      unknown("Not all of the sale's events are at hand, so each sold unit is drawn at the time when it was claimed.")
    }
    <details><summary>The figures</summary>${table(['From', 'Claimed', 'Sold'], rows)}</details>`;
};

const faults: ReportPart = (contents, clock) => {
  const found = faultsOf(contents, clock);
  const traffic = scraped(contents);
  return html`${
    found.length > 0
      ? html`<ul class="faults">${found.map((fault) => html`<li>${fault}</li>`)}</ul>`
      : html`<p>None in the data at hand.</p>`
  }
    ${!contents.story.wholeTimeline && unknown('Without all events, recoveries and doubts that were settled may be missing.')}
    ${!traffic && unknown("Outages of a gateway or the store, and the shop's errors, are unknown: only Prometheus has them.")}
    ${traffic && !traffic.failedCalls && unknown("The shop's errors are unknown, since these gateways did not count them.")}`;
};

const changes: ReportPart = ({ facts: { timeline } }, clock) => {
  if (!timeline) return unknown('The archive file has no timeline.');
  const nameOf = (type: string) => CHANGE_NAMES[type] ?? type.replace(/^./, (letter) => letter.toUpperCase());
  const rows = timeline.changes.map(({ at, type, stock }) => [nameOf(type), clock(at), number(stock)]);
  const { from, lacks_events, changes_left_out } = timeline;
  return html`${rows.length > 0 ? table(['Change', 'Time', 'Stock'], rows) : html`<p>None in the data at hand.</p>`}
    ${lacks_events && from !== undefined && unknown(`Some events have been trimmed or lost. The oldest at hand is of ${clock(from)}.`)}
    ${changes_left_out > 0 && unknown(`Left out of the middle: ${counted(changes_left_out, 'change')}.`)}`;
};

/** One page with no script, which loads nothing and names no buyer. */
export function reportPage(contents: ReportContents): string {
  const { facts, zone, now } = contents;
  const { sale, state } = facts;
  const clock = clockIn(zone);
  const part = (render: ReportPart) => render(contents, clock);
  const isFinished = FINISHED.includes(state) && sale.held + sale.in_doubt === 0;
  return html`<!doctype html>
    <html lang="en">
    <head>
    <meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <meta http-equiv="Content-Security-Policy" content="${POLICY}">
    <title>${sale.name}: sale report</title>
    <style>${STYLE}</style>
    </head>
    <body>
    <main>
    <h1>${sale.name}</h1>
    ${note(`A report by Sluice, made at ${clock(now)}. The sale is ${state.replace('_', ' ')}. Times are in ${zone}.`)}
    ${!isFinished && unknown('The sale is not over, or has claims that are not settled, so these figures may still change.')}
    ${part(headline)}
    <h2>The funnel</h2>
    ${part(requests)}${part(claims)}
    <h2>Sales over time</h2>
    ${part(salesOverTime)}
    <h2>Faults</h2>
    ${part(faults)}
    <h2>Timeline</h2>
    ${part(changes)}
    </main>
    </body>
    </html>
  `.markup;
}
