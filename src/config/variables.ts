export type Environment = Readonly<Record<string, string | undefined>>;

/** What `${file:PATH}` gives, by the path as it is written: the file's text, or why there is none. */
export type SecretFiles = ReadonlyMap<string, { path: string; value?: string; fault?: string }>;

const REFERENCE = /\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}\r\n]*))?\}|\$\{file:([^}\r\n]+)\}/g;

export const filesNamedIn = (text: string): string[] => [
  ...new Set([...text.matchAll(REFERENCE)].flatMap(([, , , file]) => file?.trim() ?? [])),
];

// A mask is a Unicode noncharacter, one character that numbers the reference, and padding.
const MARK = '\ufdd0';
const PADDING = '\ufdd1';
const FIRST_NUMBER = 0x100;
const MASK = /\ufdd0([\s\S])\ufdd1*/g;

interface Reference {
  written: string;
  name: string | undefined;
  fallback: string | undefined;
  file: string | undefined;
}

/**
 * `${NAME}`, `${NAME:-default}` and `${file:PATH}`. They are masked before the YAML is parsed, because their braces would
 * end a `{ flow: map }`, and filled in afterwards, so that a variable's value can never become YAML structure.
 */
export class Variables {
  /** The file's text, with every line and column where it was. */
  readonly masked: string;
  readonly #references: Reference[] = [];
  readonly #environment: Environment;
  readonly #files: SecretFiles | undefined;

  constructor(text: string, environment: Environment, files?: SecretFiles) {
    this.#files = files;
    this.#environment = environment;
    this.masked = text.replace(REFERENCE, (written: string, name?: string, fallback?: string, file?: string) => {
      const number = this.#references.push({ written, name, fallback, file: file?.trim() }) - 1;
      return (MARK + String.fromCharCode(FIRST_NUMBER + number)).padEnd(written.length, PADDING);
    });
  }

  fill(text: string, onUnset: (message: string) => void): string {
    return this.#replace(text, ({ name, fallback, file }) => {
      if (file !== undefined) {
        const { value, fault = 'files are not read here' } = this.#files?.get(file) ?? {};
        if (value === undefined) onUnset(`expected a value in the file ${file}, but ${fault}`);
        return value ?? '';
      }
      if (name === undefined) return '${';
      const value = this.#environment[name];
      if (fallback !== undefined) return value || fallback;
      if (value === undefined)
        onUnset(`expected the environment variable ${name} to be set; set it, or write \${${name}:-default}`);
      return value ?? '';
    });
  }

  /** The text as the operator wrote it, which gives no secret away. */
  unmask(text: string): string {
    return this.#replace(text, ({ written }) => written);
  }

  #replace(text: string, replacement: (reference: Reference) => string): string {
    return text.replace(MASK, (mask, number: string) => {
      const reference = this.#references[number.charCodeAt(0) - FIRST_NUMBER];
      return reference ? replacement(reference) : mask;
    });
  }
}
