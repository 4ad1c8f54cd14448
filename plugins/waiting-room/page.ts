import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import {
  Headers,
  type Host,
  Html,
  type Inbound,
  nextPath,
  OptionError,
  type PageContent,
  type Pages,
  type PageWriter,
  pageReply,
  Reply,
  readInline,
} from 'sluice-gateway/sdk';
import { additionsTo, type BallotTimes, waitingContent, wonContent } from './page-content.js';

const MAX_TEMPLATE_BYTES = 2 ** 20;

const SCRIPT = readInline(new URL('./browser.js', import.meta.url));

/** Well within PRESENCE_MS, so that a buyer without scripts is not skipped. */
const REFRESH = '<meta http-equiv="refresh" content="10">';

/** A ballot's entrants need not be present. */
const SLOW_REFRESH = '<meta http-equiv="refresh" content="60">';

/**
 * What the page does when the buyer is let in. In place of a GET it reloads. In place of a form's POST it returns to
 * the form, since resending the POST would make a cross-site request look like a same-site one.
 */
export type AfterAdmission = 'reload' | 'return';

/** `pass_expired` is `joining` for a buyer whose pass has just run out. */
export type WaitingState = 'joining' | 'pass_expired';

/** What the page shows until its first poll is answered, and without scripts. */
export type FirstState = WaitingState | 'sold_out' | 'ended' | 'limit_reached';

interface PageTerms {
  readonly template?: string | undefined;
  readonly ballot?: BallotTimes | undefined;
}

/** The waiting page. It holds nothing about any buyer, so a cache that ignores no-store leaks nothing. */
export class WaitingPage {
  readonly #path: string;
  readonly #pages: Pages;
  readonly #ballot: BallotTimes | undefined;
  readonly #template: string | undefined;
  /** Many refusals share one page, and a template may be large. By language, `then` and first state. */
  readonly #filledTemplates = new Map<string, Buffer>();
  readonly #atRoom: Record<WaitingState, (request: Inbound) => Reply>;

  constructor(path: string, host: Host, { template, ballot }: PageTerms) {
    this.#path = path;
    this.#pages = host.pages;
    this.#ballot = ballot;
    this.#template = template === undefined ? undefined : readTemplate(resolve(host.gateway.configDir, template));
    const atRoom = (state: WaitingState) =>
      host.pages.perLanguage((page) => pageReply(page, this.content(page, 'reload', state), { outcome: 'queued' }));
    this.#atRoom = { joining: atRoom('joining'), pass_expired: atRoom('pass_expired') };
  }

  /** The page at the room's own address, which sets `cookie` if there is one. */
  reply(request: Inbound, cookie?: string, state: WaitingState = 'joining'): Reply {
    return withCookie(this.#atRoom[state](request), cookie);
  }

  /** Tells a ballot's winner their deadline, and links to `?next=`. */
  won(request: Inbound, until: number, cookie?: string): Reply {
    const page = this.#pages.writerFor(request);
    return withCookie(pageReply(page, wonContent(page, until, nextPath(request.target))), cookie);
  }

  content(page: PageWriter, then: AfterAdmission, first: FirstState): PageContent | Buffer {
    const passExpired = first === 'pass_expired';
    const state = passExpired ? 'joining' : first;
    const facts = { path: this.#path, ballot: this.#ballot, state, passExpired, isForm: then === 'return' };
    const waits = then === 'reload' && (state === 'joining' || state === 'sold_out');
    const refresh = waits ? (this.#ballot ? SLOW_REFRESH : REFRESH) : '';
    const script = `<script type="module" id="sluice-room" data-url="${this.#path}" data-then="${then}" data-state="${state}"${passExpired ? ' data-expired' : ''}>${SCRIPT}</script>`;
    const template = this.#template;
    if (template === undefined) {
      return { ...waitingContent(page, facts), head: new Html(`<noscript>${refresh}</noscript>${script}`) };
    }
    const key = `${page.language} ${then} ${first}`;
    let filled = this.#filledTemplates.get(key);
    if (!filled) {
      const withoutScripts = `<noscript>${refresh}${state === 'joining' ? '' : showOnly(state)}</noscript>`;
      filled = Buffer.from(
        beforeEndOfBody(template, withoutScripts + additionsTo(template, page, facts).markup + script),
      );
      this.#filledTemplates.set(key, filled);
    }
    return filled;
  }
}

function withCookie(reply: Reply, cookie: string | undefined): Reply {
  if (cookie === undefined) return reply;
  const { status, headers, body, outcome } = reply;
  return new Reply(status, Headers.parsed([...headers.lines, 'Set-Cookie', cookie]), body, outcome);
}

function beforeEndOfBody(document: string, addition: string): string {
  const cut = [...document.matchAll(/<\/body\s*>/gi)].at(-1)?.index ?? document.length;
  return document.slice(0, cut) + addition + document.slice(cut);
}

const showOnly = (state: string) => `<style>[data-when]{display:none}[data-when~=${state}]{display:block}</style>`;

function readTemplate(file: string): string {
  try {
    if (statSync(file).size > MAX_TEMPLATE_BYTES) throw new Error('it is larger than 1MB');
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    throw new OptionError(`expected an HTML file in UTF-8 (${(error as Error).message})`, 'template');
  }
}
