import { validateHeaderName, validateHeaderValue } from 'node:http';

/** These frame a message or belong to one connection. The gateway writes them itself, for each hop. */
const HOP_HEADERS = [
  'connection',
  'content-length',
  'expect',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
];

/** The names of each length, at that index. */
export const byLength = (names: readonly string[]): string[][] =>
  Array.from({ length: Math.max(...names.map(({ length }) => length)) + 1 }, (_, length) =>
    names.filter((name) => name.length === length),
  );

const HOP_HEADERS_BY_LENGTH = byLength(HOP_HEADERS);

export const isHopHeader = (name: string): boolean =>
  HOP_HEADERS_BY_LENGTH[name.length]?.some((hop) => isNamed(name, hop)) === true;

/** Compares in place, since `toLowerCase` would make a string for each line that is looked at. */
export function isNamed(name: string, lowerCaseName: string): boolean {
  if (name.length !== lowerCaseName.length) return false;
  for (let i = 0; i < name.length; i++) {
    const code = name.charCodeAt(i);
    if ((code >= 0x41 && code <= 0x5a ? code | 0x20 : code) !== lowerCaseName.charCodeAt(i)) return false;
  }
  return true;
}

export type ReadonlyHeaders = Pick<Headers, 'get' | 'all' | 'lines' | 'filter' | 'endToEnd'>;

/**
 * Header lines in order, with their spelling and repeats. Look-ups take a lower-case name.
 * Every name and value is validated, so a head that is written from `lines` cannot be split or re-framed.
 */
export class Headers {
  #lines: string[] = [];

  static from(headers: Readonly<Record<string, string>>): Headers {
    const result = new Headers();
    for (const [name, value] of Object.entries(headers)) result.append(name, value);
    return result;
  }

  /** Adopts lines that an HTTP parser has already checked. Never give it anything else. */
  static parsed(lines: string[]): Headers {
    const result = new Headers();
    result.#lines = lines;
    return result;
  }

  /** Name, value, name, value... with one character for each byte. */
  get lines(): readonly string[] {
    return this.#lines;
  }

  /** The first line of that name. */
  get(name: string): string | undefined {
    const lines = this.#lines;
    for (let i = 0; i < lines.length; i += 2) {
      if (isNamed(lines[i] as string, name)) return lines[i + 1];
    }
    return undefined;
  }

  all(name: string): string[] {
    const lines = this.#lines;
    const values: string[] = [];
    for (let i = 0; i < lines.length; i += 2) {
      if (isNamed(lines[i] as string, name)) values.push(lines[i + 1] as string);
    }
    return values;
  }

  append(name: string, value: string): void {
    validateHeaderName(name);
    validateHeaderValue(name, value);
    if (isHopHeader(name)) throw new TypeError(`the gateway writes the ${name} header itself`);
    this.#lines.push(name, String(value));
  }

  set(name: string, value: string): void {
    this.delete(name);
    this.append(name, value);
  }

  delete(name: string): void {
    const unwanted = name.toLowerCase();
    if (this.get(unwanted) !== undefined) this.retain((other) => other !== unwanted);
  }

  /** Drops every line that `keep` does not want. */
  retain(keep: (lowerCaseName: string) => boolean): void {
    this.#lines = this.filter(keep).#lines;
  }

  /** A copy without the headers that belong to one hop. */
  endToEnd(): Headers {
    const lines = this.#lines;
    const kept: string[] = [];
    for (let i = 0; i < lines.length; i += 2) {
      if (!isHopHeader(lines[i] as string)) kept.push(lines[i] as string, lines[i + 1] as string);
    }
    return Headers.parsed(kept);
  }

  /** A copy with only the lines that `keep` wants. */
  filter(keep: (lowerCaseName: string) => boolean): Headers {
    const lines = this.#lines;
    const kept: string[] = [];
    for (let i = 0; i < lines.length; i += 2) {
      const name = lines[i] as string;
      if (keep(name.toLowerCase())) kept.push(name, lines[i + 1] as string);
    }
    return Headers.parsed(kept);
  }
}
