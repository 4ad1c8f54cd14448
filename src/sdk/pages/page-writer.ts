import { COMMON_TEXTS } from './common-texts.js';
import { Html, type HtmlValue, html, markupOf } from './html.js';
import { parentOf } from './language.js';
import { readInline } from './style.js';
import { type PageText, PLACEHOLDER } from './texts.js';

const LOCAL_TIME_SCRIPT = new Html(readInline(new URL('./local-time.js', import.meta.url)));

const RIGHT_TO_LEFT = /^(?:ar|ckb|dv|fa|he|ps|ur|yi)(?:-|$)/;

/** What a merchant has set under `pages:`, the same in every language. */
export interface PageSettings {
  /** The shop's name. */
  readonly name?: string | undefined;
  /** The logo's URL. */
  readonly logo?: string | undefined;
  /** The URL of the way back. */
  readonly shop: string;
  readonly style: string;
  /** The default language. */
  readonly language: string;
  /** In which a time is shown to a browser without scripts. */
  readonly timeZone: string;
  /** The merchant's own texts, by language and key. */
  readonly texts: ReadonlyMap<string, ReadonlyMap<string, string>>;
}

/** What differs from page to page. In `body`, the classes of layout.css are at hand. */
export interface PageContent {
  /** The window's title, which is also the heading. It has no elements. */
  readonly title: HtmlValue;
  /** Replaces the `<h1>`. */
  readonly heading?: Html;
  readonly body?: HtmlValue;
  /** More for the `<head>`, such as a refresh. */
  readonly head?: HtmlValue;
  /** The code of a module, which is not escaped. Pass it values in `data-` attributes. */
  readonly script?: string | undefined;
  /** `false` leaves out the link to the shop, for a page that has its own. */
  readonly shopLink?: boolean;
}

/** Writes pages in one language, with the merchant's look and texts. */
export class PageWriter {
  /** A tag such as `de` or `pt-BR`. */
  readonly language: string;
  /** The URL of the way back to the shop. */
  readonly shop: string;
  readonly #settings: PageSettings;
  /** The languages in which a text is looked for, in order. */
  readonly #fallbacks: string[] = [];
  #timeFormat: Intl.DateTimeFormat | undefined;

  constructor(language: string, settings: PageSettings) {
    this.language = language;
    this.shop = settings.shop;
    this.#settings = settings;
    for (const first of [language, settings.language, 'en']) {
      for (let tag = first; tag !== ''; tag = parentOf(tag)) this.#fallbacks.push(tag);
    }
  }

  /** The text, escaped, with each `{name}` filled in. */
  text({ key, translations }: PageText, values: Readonly<Record<string, HtmlValue>> = {}): Html {
    const inLanguage = (tag: string) => this.#settings.texts.get(tag)?.get(key) ?? translations[tag];
    const text = this.#fallbacks.map(inLanguage).find((found) => found !== undefined);
    return new Html(markupOf(text).replace(PLACEHOLDER, (_, name: string) => markupOf(values[name])));
  }

  /** A `<time>` in `pages.time_zone`, which it names. A script turns it into the shopper's own zone. */
  time(epochMs: number): Html {
    this.#timeFormat ??= new Intl.DateTimeFormat(this.language, {
      dateStyle: 'long',
      timeStyle: 'long',
      timeZone: this.#settings.timeZone,
    });
    return html`<time datetime="${new Date(epochMs).toISOString()}">${this.#timeFormat.format(epochMs)}</time>`;
  }

  /** Such as "3 minutes". */
  duration(seconds: number): string {
    const [size, unit] =
      seconds < 120
        ? [1, 'second']
        : seconds < 7200
          ? [60, 'minute']
          : seconds < 172_800
            ? [3600, 'hour']
            : [86_400, 'day'];
    return Math.round(seconds / size).toLocaleString(this.language, { style: 'unit', unit, unitDisplay: 'long' });
  }

  /** A whole page in the shared layout. */
  document({ title, heading, body, head, script, shopLink = true }: PageContent): string {
    const { name, logo, style } = this.#settings;
    const brand = logo ? html`<img src="${logo}" alt="${name}">` : name && html`<p class="brand">${name}</p>`;
    const main = html`${heading ?? html`<h1>${title}</h1>`}${body}`;
    return html`<!doctype html>
      <html lang="${this.language}"${RIGHT_TO_LEFT.test(this.language) && html` dir="rtl"`}><head><meta charset="utf-8">
      <meta name="viewport" content="width=device-width,initial-scale=1"><meta name="robots" content="noindex">
      <title>${title}${name && ` – ${name}`}</title><link rel="icon" href="data:,">
      <style>${new Html(style)}</style>${head}</head>
      <body>${brand && html`<header>${brand}</header>`}
      <main>${main}</main>
      ${shopLink && html`<footer><p><a href="${this.shop}">${this.text(COMMON_TEXTS.back_to_shop)}</a></p></footer>`}
      ${main.markup.includes('<time ') && html`<script type="module">${LOCAL_TIME_SCRIPT}</script>`}
      ${script && html`<script type="module">${new Html(script)}</script>`}</body></html>`.markup;
  }
}
