export const escapeHtml = (text: string): string =>
  text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

/** Markup that is safe to put in a page as it is. Make it with `html`. */
export class Html {
  readonly markup: string;

  constructor(markup: string) {
    this.markup = markup;
  }
}

/** `false` and `undefined` stand for nothing, so that `condition && html` works. */
export type HtmlValue = Html | string | number | false | undefined | readonly HtmlValue[];

export function markupOf(value: HtmlValue): string {
  if (value instanceof Html) return value.markup;
  if (value === undefined || value === false) return '';
  return typeof value === 'object' ? value.map(markupOf).join('') : escapeHtml(String(value));
}

/** A template tag that escapes every value but `Html`, and drops the template's indentation. Quote each attribute. */
export const html = (parts: TemplateStringsArray, ...values: HtmlValue[]): Html =>
  new Html(parts.map((part, index) => part.replace(/\n\s+/g, '\n') + markupOf(values[index])).join(''));
