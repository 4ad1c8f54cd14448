import type { ReadonlyHeaders } from '../headers.js';
import { chooseLanguage, parentOf } from './language.js';
import { type PageSettings, PageWriter } from './page-writer.js';
import { DEFAULT_COLOUR, styleFor } from './style.js';

interface WithHeaders {
  readonly headers: ReadonlyHeaders;
}

/** Whether a browser will show the answer as a page. */
export const wantsPage = ({ headers }: WithHeaders): boolean => headers.get('accept')?.includes('text/html') === true;

/** The built-in pages of one config: a writer for each language, and the choice between them. */
export class Pages {
  /** For the default language. */
  readonly default: PageWriter;
  /** By tag in lower case. */
  readonly #writers = new Map<string, PageWriter>();

  constructor(settings: PageSettings, languages: readonly string[]) {
    this.default = new PageWriter(settings.language, settings);
    const writers = [this.default, ...languages.map((language) => new PageWriter(language, settings))];
    // Where only `pt-BR` is offered, it also serves those who ask for `pt`.
    for (const nameOf of [(tag: string) => tag, parentOf]) {
      for (const writer of writers) {
        const tag = nameOf(writer.language.toLowerCase());
        if (!this.#writers.has(tag)) this.#writers.set(tag, writer);
      }
    }
  }

  /** The writer for the request's Accept-Language. */
  writerFor({ headers }: WithHeaders): PageWriter {
    return chooseLanguage(headers.get('accept-language') ?? '', this.#writers) ?? this.default;
  }

  /** Builds something once for each language, when a request first needs it. */
  perLanguage<T extends object>(build: (page: PageWriter) => T): (request: WithHeaders) => T {
    const built = new Map<PageWriter, T>();
    return (request) => {
      const page = this.writerFor(request);
      if (!built.has(page)) built.set(page, build(page));
      return built.get(page) as T;
    };
  }
}

/** For a page that is written without a config at hand. */
export const PLAIN_WRITER = new PageWriter('en', {
  shop: '/',
  style: styleFor(DEFAULT_COLOUR),
  language: 'en',
  timeZone: 'UTC',
  texts: new Map(),
});
