import {
  COMMON_TEXTS,
  type Html,
  type HtmlValue,
  html,
  type PageContent,
  type PageText,
  type PageWriter,
  REFUSAL_TEXTS,
} from 'sluice-gateway/sdk';
import { TEXTS } from './texts.js';

// The built-in page has a part for every state. browser.js shows those whose `data-when` holds, and fills them in.

/** In epoch milliseconds. */
export interface BallotTimes {
  readonly opens_at: number;
  readonly closes_at: number;
}

export interface PageFacts {
  /** The room's address. */
  readonly path: string;
  readonly ballot: BallotTimes | undefined;
  /** What the page shows until its first poll, and without scripts. */
  readonly state: string;
  readonly passExpired: boolean;
  /** It stands in for the answer to a form. */
  readonly isForm: boolean;
}

/** A word of `data-when`, with its heading and its advice. */
type Ending = readonly [when: string, title: PageText, advice: PageText];

/** Endings that a template need not know of: one that has no part for them gets these texts. */
const REFUSED: readonly Ending[] = [
  ['no_cookies', TEXTS['no_cookies.title'], TEXTS['no_cookies.advice']],
  ['blocked', TEXTS['blocked.title'], REFUSAL_TEXTS['blocked.advice']],
  ['evicted', TEXTS['evicted.title'], REFUSAL_TEXTS['blocked.advice']],
  ['not_invited', TEXTS['not_invited.title'], TEXTS['not_invited.advice']],
];

const ENDINGS: readonly Ending[] = [
  ['ended', REFUSAL_TEXTS['ended.title'], REFUSAL_TEXTS['ended.advice']],
  ['limit_reached', TEXTS['limit_reached.title'], TEXTS['limit_reached.advice']],
  ['no_user', TEXTS['no_user.title'], TEXTS['no_user.advice']],
  ...REFUSED,
];

/** In these, a ballot's own heading and advice replace those of an ordinary line. */
const IN_BALLOT = 'ballot_not_open ballot_entered ballot_waiting ballot_won';

const value = (name: string) => html`<strong data-room="${name}"></strong>`;

export function waitingContent(page: PageWriter, facts: PageFacts): PageContent {
  const { path, ballot, state, passExpired, isForm } = facts;
  const shown = (when: string, unless?: string) =>
    html`data-when="${when}"${unless && html` data-unless="${unless}"`}${!when.split(' ').includes(state) && html` hidden`}`;
  const heading = (when: string, text: PageText, unless?: string) =>
    html`<span ${shown(when, unless)}>${page.text(text)}</span>`;
  const paragraph = (when: string, text: HtmlValue, unless?: string) => html`<p ${shown(when, unless)}>${text}</p>`;
  const note = (when: string, text: PageText, unless?: string) =>
    html`<p class="note" ${shown(when, unless)}>${page.text(text)}</p>`;

  const [pass, estimate] = [value('pass'), value('estimate')];
  const countdown = html`<strong class="figure" role="timer" data-room="countdown"></strong>`;
  const position = html`<strong class="figure" data-room="position"></strong>`;
  const period = { opens: value('opens'), closes: value('closes') };
  const formNote = html`${page.text(COMMON_TEXTS.not_sent)}
    <span ${shown('joining not_started drawing waiting admitted')}>${page.text(TEXTS['form.advice'])}</span>`;

  const headings = [
    heading('joining', TEXTS['joining.title']),
    heading('not_started', TEXTS['not_started.title'], IN_BALLOT),
    heading('drawing', TEXTS['drawing.title']),
    heading('waiting', TEXTS['waiting.title'], IN_BALLOT),
    heading('admitted', TEXTS['admitted.title'], IN_BALLOT),
    heading('sold_out', REFUSAL_TEXTS['sold_out.title']),
    ENDINGS.map(([when, title]) => heading(when, title)),
    ballot && [
      heading('ballot_not_open', TEXTS['ballot.not_open.title']),
      heading('ballot_entered', TEXTS['ballot.entered.title']),
      heading('ballot_waiting', TEXTS['ballot.waiting.title']),
      heading('ballot_won', TEXTS['ballot.won.title']),
    ],
  ];
  // These change with each poll or second, so they are outside the live region.
  const figures = [
    paragraph(
      'not_started',
      page.text(TEXTS['not_started.countdown'], { countdown }),
      'ballot_not_open ballot_entered',
    ),
    paragraph('waiting keeps_place ballot_waiting', page.text(TEXTS['waiting.position'], { position })),
    paragraph('likely', page.text(TEXTS['waiting.about'], { estimate }), 'ballot'),
    paragraph('unlikely', page.text(TEXTS['waiting.at_least'], { estimate }), 'ballot'),
    paragraph('lane', page.text(TEXTS['waiting.lane'], { lane: value('lane') })),
  ];
  const news = [
    html`<p class="spoken" ${shown('waiting')}>${page.text(TEXTS['waiting.spoken'], { position: value('spoken_position') })}</p>`,
    paragraph('not_started', page.text(COMMON_TEXTS.opens_at, { time: value('starts') }), 'ballot'),
    paragraph('not_started drawing', page.text(TEXTS['not_started.advice']), 'ballot'),
    paragraph('admitted', page.text(TEXTS['admitted.advice']), IN_BALLOT),
    paragraph('sold_out', page.text(TEXTS['sold_out.advice']), 'keeps_place'),
    ENDINGS.map(([when, , advice]) => paragraph(when, page.text(advice))),
    ballot && [
      paragraph('ballot_not_open', page.text(TEXTS['ballot.not_open.advice'], period)),
      paragraph('ballot_entered', page.text(TEXTS['ballot.entered.advice'], { time: value('come_back'), pass })),
      paragraph('ballot_waiting', page.text(TEXTS['ballot.waiting.advice'], { pass })),
      paragraph('ballot_won', page.text(TEXTS['ballot.won.advice'], { time: value('deadline') })),
      note('ballot_expired', TEXTS['ballot.expired']),
      note('ballot_not_entered', TEXTS['ballot.not_entered']),
    ],
    note('keeps_place', TEXTS['sold_out.keeps_place']),
    note('pass_expired', TEXTS['waiting.pass_expired'], 'ballot_expired'),
    note('unlikely', TEXTS['waiting.unlikely'], 'ballot_waiting'),
    note('all_held', TEXTS['waiting.all_held'], 'ballot_waiting'),
    note('paused', TEXTS['waiting.paused']),
    (['invalid', 'expired', 'used'] as const).map((why) => note(`invitation_${why}`, TEXTS[`invitation.${why}`])),
    note('offline', TEXTS.offline, 'rate_limited'),
    note('rate_limited', TEXTS.rate_limited),
  ];
  const ending = ENDINGS.find(([when]) => when === state)?.[1];
  return {
    title: page.text(ending ?? (state === 'sold_out' ? REFUSAL_TEXTS['sold_out.title'] : TEXTS['joining.title'])),
    heading: html`<h1 aria-live="polite" id="room-heading">${headings}</h1>`,
    body: [
      figures,
      // A status is read out whole unless it says otherwise, and only what has changed should be.
      html`<div role="status" aria-atomic="false">${news}</div>`,
      passExpired && html`<noscript><p class="note">${page.text(TEXTS['waiting.pass_expired'])}</p></noscript>`,
      isForm && html`<p class="note">${formNote}</p>`,
      !ending && html`<noscript>${withoutScripts(page, facts)}</noscript>`,
      paragraph('no_cookies', html`<button class="button" data-continue>${page.text(COMMON_TEXTS.try_again)}</button>`),
      ballot &&
        paragraph(
          'ballot_won',
          html`<button class="button" data-continue>${page.text(TEXTS['ballot.won.button'])}</button>`,
        ),
      html`<p class="small" ${shown('not_started drawing waiting', IN_BALLOT)}>${page.text(TEXTS['waiting.advice'], { pass })}</p>`,
      ballot &&
        html`<details class="small" ${shown('ballot')}><summary>${page.text(TEXTS['ballot.check.title'])}</summary>
          <p>${page.text(TEXTS['ballot.check.commitment'], { commitment: html`<code data-room="commitment"></code>` })}</p>
          ${paragraph('entry', page.text(TEXTS['ballot.check.entry'], { entry: html`<code data-room="entry"></code>` }))}
          <p><a href="${path}/ballot">${page.text(TEXTS['ballot.check.link'])}</a></p></details>`,
    ],
  };
}

function withoutScripts(page: PageWriter, { path, ballot, state, isForm }: PageFacts): Html {
  if (isForm) return waitLink(page, path);
  if (state === 'sold_out') return html`<p class="note">${page.text(TEXTS['sold_out.keeps_place'])}</p>`;
  if (!ballot) return html`<p>${page.text(TEXTS['joining.without_scripts'])}</p>`;
  const period = { opens: page.time(ballot.opens_at), closes: page.time(ballot.closes_at) };
  return html`<p>${page.text(TEXTS['ballot.without_scripts'], period)}</p>`;
}

/** A form's answer cannot refresh itself, so a browser without scripts waits at the room's own address. */
const waitLink = (page: PageWriter, path: string) =>
  html`<p><a class="button" href="${path}?next=${encodeURIComponent(page.shop)}">${page.text(TEXTS['form.wait'])}</a></p>`;

/** What a template would otherwise leave unsaid: a form that was stopped, and endings that it has no part for. */
export function additionsTo(template: string, page: PageWriter, { path, isForm }: PageFacts): Html {
  const known = [...template.matchAll(/data-when\s*=\s*("[^"]*"|'[^']*'|\w+)/gi)].flatMap(([, words = '']) =>
    words.split(/\W+/),
  );
  const endings = REFUSED.filter(([when]) => !known.includes(when)).map(
    ([when, title, advice]) =>
      html`<p data-when="${when}" hidden><strong>${page.text(title)}</strong><br>${page.text(advice)}</p>`,
  );
  const form = html`<noscript><p>${page.text(COMMON_TEXTS.not_sent)} ${page.text(TEXTS['form.advice'])}</p>${waitLink(page, path)}</noscript>`;
  return html`<div lang="${page.language}" role="status" style="display:contents">${endings}${isForm && form}</div>`;
}

/** For a ballot's winner who comes back to the room's address. */
export const wonContent = (page: PageWriter, until: number, next: string): PageContent => ({
  title: page.text(TEXTS['ballot.won.title']),
  body: html`<p>${page.text(TEXTS['ballot.won.advice'], { time: html`<strong>${page.time(until)}</strong>` })}</p>
    <p><a class="button" href="${next}">${page.text(TEXTS['ballot.won.button'])}</a></p>`,
  shopLink: false,
});
