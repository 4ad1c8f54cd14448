import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { z } from 'zod';
import { type PageText, PLACEHOLDER, placeholdersIn } from '../sdk/pages/texts.js';
import { parsed } from '../sdk/values.js';
import { formatProblems, type Problem, unknown } from './problems.js';
import { Section } from './section.js';
import { parseTree } from './tree.js';

const MAX_FILE_BYTES = 2 ** 20;
const MAX_LANGUAGES = 64;
const MAX_TEXT_LENGTH = 2000;

const LANGUAGE_RULE = 'a language tag such as de, ja or pt-BR';

/** `pt_br` gives `pt-BR`. A country's code in place of a language's, such as `jp`, gives nothing. */
function canonicalTag(written: string): string | undefined {
  try {
    const { baseName, language } = new Intl.Locale(written.replaceAll('_', '-'));
    return new Intl.DisplayNames('en', { type: 'language', fallback: 'none' }).of(language) && baseName;
  } catch {
    return undefined;
  }
}

export const languageTag = parsed(LANGUAGE_RULE, canonicalTag);

const pageText = z
  .string({
    error: ({ input }) =>
      input instanceof Object ? 'expected text, in quotes if it starts with "{"' : 'expected some text',
  })
  .trim()
  .min(1, 'expected some text')
  .max(MAX_TEXT_LENGTH, `expected at most ${MAX_TEXT_LENGTH} characters`);

/** Reads `pages.texts`, by language and key. It, and each of its languages, may be the name of a file. */
export function readTexts(section: Section, folder: string, known: readonly PageText[]) {
  const byKey = new Map(known.map((text) => [text.key, text]));
  const languages = new Map<string, Map<string, string>>();
  inlineOrInFile(section, folder, (all) => {
    for (const [written, entry] of all.entries()) {
      const tag = canonicalTag(written);
      if (!tag) all.reportKey(written, `expected ${LANGUAGE_RULE}, got ${JSON.stringify(written)}`);
      else if (languages.has(tag)) all.reportKey(written, `the language "${tag}" is given twice`);
      else if (languages.size === MAX_LANGUAGES) all.reportKey(written, `expected at most ${MAX_LANGUAGES} languages`);
      else {
        const texts = new Map<string, string>();
        languages.set(tag, texts);
        inlineOrInFile(entry, folder, (group) => readGroup(group, '', byKey, texts));
      }
    }
  });
  return languages;
}

/** A key may be written with dots, as nested maps, or as a mix of both. */
function readGroup(group: Section, prefix: string, known: Map<string, PageText>, texts: Map<string, string>): void {
  for (const [name, entry] of group.entries()) {
    const key = prefix + name;
    const original = known.get(key);
    if (texts.has(key)) group.reportKey(name, `the text "${key}" is given twice`);
    else if (original) texts.set(key, readText(entry, original));
    else if (entry.kind === 'map') readGroup(entry, `${key}.`, known, texts);
    else group.reportKey(name, unknownKey(key, [...known.keys()]));
  }
}

/** There are too many keys to list, so this names only those at the step where the key goes wrong. */
function unknownKey(key: string, keys: readonly string[]): string {
  const steps = key.split('.');
  const isKnown = (count: number) => keys.some((other) => other.startsWith(`${steps.slice(0, count).join('.')}.`));
  let count = 1;
  while (count <= steps.length && isKnown(count)) count++;
  const prefix = steps
    .slice(0, count - 1)
    .map((step) => `${step}.`)
    .join('');
  const next = keys.filter((other) => other.startsWith(prefix)).map((other) => other.split('.')[count - 1] as string);
  const step = steps[count - 1];
  if (step === undefined) {
    return `unknown text ${JSON.stringify(key)}; expected "${prefix}" and then one of ${[...new Set(next)].join(', ')}`;
  }
  if (next.includes(step)) return `unknown text ${JSON.stringify(key)}; did you mean "${prefix}${step}"?`;
  return `in the text key ${JSON.stringify(key)}, ${unknown('name', step, [...new Set(next)])}`;
}

function readText(entry: Section, { translations }: PageText): string {
  const text = entry.read(pageText)?.value ?? '';
  const allowed = placeholdersIn(translations.en);
  for (const name of placeholdersIn(text)) {
    if (!allowed.includes(name)) entry.report(unknown('placeholder', name, allowed));
  }
  if (/[{}]/.test(text.replace(PLACEHOLDER, '')))
    entry.reject('expected braces only around a placeholder, one pair each');
  return text;
}

/** Reads the section itself, or the YAML or JSON file that it names. The file's mistakes are told with its own lines. */
function inlineOrInFile(section: Section, folder: string, read: (section: Section) => void): void {
  const name = section.kind === 'leaf' ? section.read(z.string())?.value : undefined;
  if (name === undefined) {
    read(section);
    return;
  }
  const file = resolve(folder, name);
  let text: string;
  try {
    if (statSync(file).size > MAX_FILE_BYTES) throw new Error('it is larger than 1MB');
    text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    section.reject(`expected a map, or a YAML or JSON file in UTF-8 (${(error as Error).message})`);
    return;
  }
  const problems: Problem[] = [];
  const tree = parseTree(text, {}, problems);
  const content = tree && new Section(tree, [], tree, problems);
  if (content?.kind === 'empty') content.reject('expected a map');
  else if (content) read(content);
  for (const line of formatProblems(name, problems)) section.report(line);
}
