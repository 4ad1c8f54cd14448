/** The languages that the built-in texts come in. */
export const LANGUAGES = ['en', 'zh', 'es', 'de', 'fr', 'ja', 'pt'] as const;

export const PLACEHOLDER = /\{([^{}]*)\}/g;

/** One text by language tag. It is plain text, in which `{name}` stands for a value. */
export type Translations = { readonly en: string } & Readonly<Record<string, string>>;

/** A text of a page, which `pages.texts` can replace by its key. */
export interface PageText {
  /** Such as `refusal.sold_out.title`. */
  readonly key: string;
  readonly translations: Translations;
}

export type PageTexts<Name extends string = string> = Readonly<Record<Name, PageText>>;

export const placeholdersIn = (text: string): string[] => [...text.matchAll(PLACEHOLDER)].map(([, name = '']) => name);

/** Gives each text the key `PREFIX.NAME`. A plugin lists the result as its `texts`, so that merchants can replace them. */
export function defineTexts<Name extends string>(prefix: string, texts: Record<Name, Translations>): PageTexts<Name> {
  const entries = Object.entries<Translations>(texts).map(([name, translations]) => [
    name,
    { key: `${prefix}.${name}`, translations },
  ]);
  return Object.fromEntries(entries);
}
