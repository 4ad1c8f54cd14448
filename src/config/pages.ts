import { readFileSync, statSync } from 'node:fs';
import { extname, resolve } from 'node:path';
import { lookup } from 'mime-types';
import { z } from 'zod';
import { parentOf } from '../sdk/pages/language.js';
import { type Colour, DEFAULT_COLOUR } from '../sdk/pages/style.js';
import { LANGUAGES, type PageText } from '../sdk/pages/texts.js';
import { oneOrMore, parsed } from '../sdk/values.js';
import { languageTag, readTexts } from './page-texts.js';
import { text } from './schemas.js';
import type { Section } from './section.js';

const MAX_LOGO_BYTES = 256 * 2 ** 10;

const COLOUR_RULE = 'a colour in quotes, such as "#0a6575"';

const isUrl = (written: string) => /^(?:https?:\/\/[^\s/]|\/(?![/\\]))\S*$/i.test(written);

const colour = parsed(COLOUR_RULE, (written): Colour | undefined => {
  const digits = /^#?([\da-f]{3}|[\da-f]{6})$/i.exec(written)?.[1];
  if (!digits) return undefined;
  const [red = 0, green = 0, blue = 0] = Buffer.from(
    digits.length === 3 ? digits.replace(/./g, '$&$&') : digits,
    'hex',
  );
  return [red, green, blue];
});

const timeZone = parsed('a time zone such as Europe/Berlin', (written) => {
  try {
    return new Intl.DateTimeFormat('en', { timeZone: written }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
});

export const pages = z.strictObject({
  name: text.optional(),
  logo: text.optional(),
  colour: colour.optional(),
  shop: parsed('a path such as /sale, or an http or https URL', (url) => (isUrl(url) ? url : undefined)).default('/'),
  language: languageTag.optional(),
  languages: oneOrMore(languageTag).optional(),
  time_zone: timeZone.optional(),
  texts: z.unknown().optional(),
});

export interface LogoFile {
  type: string;
  bytes: Buffer;
}

/** Reads `pages:`. It comes after the plugins are loaded, since they bring the texts that can be replaced. */
export function readPages(section: Section, folder: string, known: readonly PageText[]) {
  const options = section.read(pages, {})?.value ?? pages.parse({});
  // YAML takes an unquoted #0a6575 for a comment.
  if (section.at('colour').tree && section.at('colour').kind === 'empty')
    section.at('colour').reject(`expected ${COLOUR_RULE}`);
  const texts = readTexts(section.at('texts'), folder, known);
  const available = new Set([...LANGUAGES, ...texts.keys()]);
  const check = (tag: string | undefined, place: Section) => {
    if (tag === undefined || available.has(tag) || available.has(parentOf(tag))) return;
    place.reject(`expected one of ${[...available].join(', ')}, or a language that has "texts"`);
  };
  check(options.language, section.at('language'));
  for (const [index, tag] of options.languages?.entries() ?? []) check(tag, section.at('languages', index));
  const { logo } = options;
  return {
    name: options.name,
    logo: logo === undefined || /^https?:\/\//i.test(logo) ? logo : readLogo(resolve(folder, logo), section.at('logo')),
    colour: options.colour ?? DEFAULT_COLOUR,
    shop: options.shop,
    language: options.language ?? options.languages?.[0] ?? 'en',
    languages: options.languages ?? [...available],
    timeZone: options.time_zone ?? 'UTC',
    texts,
  };
}

function readLogo(file: string, section: Section): LogoFile | undefined {
  try {
    const type = lookup(extname(file)) || '';
    if (!type.startsWith('image/')) throw new Error('its name does not end like that of an image');
    if (statSync(file).size > MAX_LOGO_BYTES) throw new Error('it is larger than 256KB');
    return { type, bytes: readFileSync(file) };
  } catch (error) {
    section.reject(`expected an http or https URL, or an image file such as logo.svg (${(error as Error).message})`);
    return undefined;
  }
}
