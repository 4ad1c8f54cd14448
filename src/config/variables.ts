export type Environment = Readonly<Record<string, string | undefined>>;

const REFERENCE = /\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}\r\n]*))?\}/g;

// A mask is a Unicode noncharacter, one character that numbers the reference, and padding.
const MARK = '\ufdd0';
const PADDING = '\ufdd1';
const FIRST_NUMBER = 0x100;
const MASK = /\ufdd0([\s\S])\ufdd1*/g;

interface Reference {
  written: string;
  name: string | undefined;
  fallback: string | undefined;
}

/**
 * `${NAME}` and `${NAME:-default}`. They are masked before the YAML is parsed, because their braces would end a
 * `{ flow: map }`, and filled in afterwards, so that a variable's value can never become YAML structure.
 */
export class Variables {
  /** The file's text, with every line and column where it was. */
  readonly masked: string;
  readonly #references: Reference[] = [];
  readonly #environment: Environment;

  constructor(text: string, environment: Environment) {
    this.#environment = environment;
    this.masked = text.replace(REFERENCE, (written: string, name?: string, fallback?: string) => {
      const number = this.#references.push({ written, name, fallback }) - 1;
      return (MARK + String.fromCharCode(FIRST_NUMBER + number)).padEnd(written.length, PADDING);
    });
  }

  fill(text: string, onUnset: (name: string) => void): string {
    return this.#replace(text, ({ name, fallback }) => {
      if (name === undefined) return '${';
      const value = this.#environment[name];
      if (fallback !== undefined) return value || fallback;
      if (value === undefined) onUnset(name);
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
