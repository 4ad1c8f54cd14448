import type { StandardSchemaV1 } from '@standard-schema/spec';
import { z } from 'zod';
import { type Path, type Problem, unknown } from './problems.js';
import type { Leaf, Position, Tree } from './tree.js';

/** Paths whose value is a secret, and those where one is easily written by mistake. */
const SECRET_PATH = /^admin$|(?:token|secret|password)[^.]*$|\.(?:sasl|signature|signature\.key)$/;
/** The headers that the gateway sends to another service, which usually hold its key. */
const SENT_HEADERS_PATH = /(?:^tracing|\.known-keys)\.headers(?:\.|$)/;
const MAX_QUOTE_LENGTH = 60;

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'on or off',
  array: 'a list',
  object: 'a map',
  record: 'a map',
};

/** Turns zod's issues into "expected ..." messages. `Section.reject` adds what the file has. */
const issueMessage: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === 'invalid_type') return `expected ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
  if (issue.code === 'invalid_value') return `expected ${issue.values.join(' or ')}`;
  if (issue.code === 'unrecognized_keys' && issue.inst instanceof z.ZodObject) {
    const known = Object.keys(issue.inst.shape);
    return issue.keys.map((key) => unknown('key', key, known)).join('\n');
  }
  return undefined;
};

/** A place in the file, which may be empty. Reading it records what is wrong, so that all errors come at once. */
export class Section {
  readonly path: Path;
  readonly #tree: Tree | undefined;
  readonly #position: Position;
  readonly #problems: Problem[];

  constructor(tree: Tree | undefined, path: Path, position: Position, problems: Problem[]) {
    this.path = path;
    this.#tree = tree;
    this.#position = position;
    this.#problems = problems;
  }

  get kind(): Tree['kind'] | 'empty' {
    const tree = this.#tree;
    return !tree || (tree.kind === 'leaf' && tree.written === undefined) ? 'empty' : tree.kind;
  }

  get tree(): Tree | undefined {
    return this.#tree;
  }

  get isOff(): boolean {
    return this.#tree?.kind === 'leaf' && this.#tree.readings.includes(false);
  }

  /** Each value below here as it was written, with variables unfilled, by its path. Routes go by their names. */
  flatten(prefix = ''): [path: string, written: string][] {
    const tree = this.#tree;
    if (tree?.kind === 'map')
      return this.entries().flatMap(([key, child]) => child.flatten(prefix ? `${prefix}.${key}` : key));
    if (tree?.kind !== 'list') return [[prefix, tree?.written ?? '']];
    return this.items().flatMap((item, index) => {
      const name = prefix === 'routes' ? item.at('name').flatten()[0]?.[1] : undefined;
      return item.flatten(name ? `${prefix}.${name}` : `${prefix}[${index}]`);
    });
  }

  at(...path: Path): Section {
    return path.reduce<Section>((section, key) => section.#child(key), this);
  }

  /** The entries of a map. With `known`, any other key is a mistake. */
  entries(known?: readonly string[]): [string, Section][] {
    if (this.#tree?.kind !== 'map') return this.#absent('a map');
    const keys = [...this.#tree.entries.keys()];
    for (const key of keys) if (known && !known.includes(key)) this.reportKey(key, unknown('key', key, known));
    return keys.map((key) => [key, this.#child(key)]);
  }

  items(): Section[] {
    if (this.#tree?.kind !== 'list') return this.#absent('a list');
    return this.#tree.items.map((_item, index) => this.#child(index));
  }

  problem(message: string): Problem {
    const { line, column } = this.#position;
    return { line, column, path: this.path, message: withoutFileValues(message, this.#tree) };
  }

  report(message: string): void {
    this.#problems.push(this.problem(message));
  }

  reportKey(key: string, message: string): void {
    const { line, column } = (this.#tree?.kind === 'map' && this.#tree.entries.get(key)?.key) || this.#position;
    this.#problems.push({ line, column, path: this.path, message });
  }

  /** Reports "expected ..., got ...", quoting the value in the file. */
  reject(expectation: string): void {
    if (this.#tree?.kind === 'leaf' && this.#tree.unset) return;
    this.report(`${expectation}, got ${this.#found()}`);
  }

  /**
   * Validates the section, with `ifEmpty` standing in for an empty one. A value that the schema rejects is offered
   * again in its other reading, so any schema takes `"5"` for 5, `on` for true and `042` for "042".
   */
  read<T>(schema: StandardSchemaV1<unknown, T>, ifEmpty?: unknown): { value: T } | undefined {
    const reread = new Set<Leaf>();
    for (;;) {
      const result = validate(schema, this.#tree && this.kind !== 'empty' ? plain(this.#tree, reread) : ifEmpty);
      if (!result.issues) return result;
      const issues = result.issues.flatMap((issue) => this.#narrow(issue));
      const before = reread.size;
      for (const issue of issues) {
        const tree = this.at(...pathOf(issue)).#tree;
        if (tree?.kind === 'leaf' && tree.readings.length > 1) reread.add(tree);
      }
      if (reread.size > before) continue;
      for (const issue of issues) this.at(...pathOf(issue)).#reportIssue(issue);
      return undefined;
    }
  }

  /** For a failed union, the issues of the alternative that the value's shape suggests. */
  #narrow(issue: StandardSchemaV1.Issue): StandardSchemaV1.Issue[] {
    const union = issue as z.core.$ZodIssue;
    if (union.code !== 'invalid_union') return [issue];
    const { kind } = this.at(...pathOf(issue));
    const isInside = ({ code, path: [key] }: z.core.$ZodIssue) =>
      kind === 'list'
        ? typeof key === 'number'
        : typeof key === 'string' || (key === undefined && /^(?:custom|unrecognized_keys)$/.test(code));
    const meant = kind === 'list' || kind === 'map' ? union.errors.find((inner) => inner.some(isInside)) : undefined;
    return meant?.flatMap((inner) => this.#narrow({ ...inner, path: [...union.path, ...inner.path] })) ?? [issue];
  }

  #reportIssue(issue: StandardSchemaV1.Issue): void {
    const zodIssue = issue as z.core.$ZodIssue;
    if (zodIssue.code !== 'unrecognized_keys') {
      this.reject(issue.message);
      return;
    }
    const messages = issue.message.split('\n');
    for (const [index, key] of zodIssue.keys.entries()) this.reportKey(key, messages[index] ?? issue.message);
  }

  #child(key: string | number): Section {
    const tree = this.#tree;
    // A single value stands for a list of one, so it is its own first item.
    if (key === 0 && tree?.kind !== 'list') return this;
    // Likewise, a single value stands for `{ url: value }`.
    if (key === 'url' && tree?.kind === 'leaf') return this;
    let child: Tree | undefined;
    if (tree?.kind === 'map') child = tree.entries.get(String(key))?.value;
    else if (tree?.kind === 'list') child = tree.items[Number(key)];
    return new Section(child, [...this.path, key], child ?? this.#position, this.#problems);
  }

  #absent(expected: string): [] {
    if (this.kind !== 'empty') this.reject(`expected ${expected}`);
    return [];
  }

  #found(): string {
    const tree = this.#tree;
    if (tree && tree.kind !== 'leaf') return `a ${tree.kind}`;
    if (tree?.written === undefined) return 'nothing';
    // A database's address has many forms, with the password anywhere in them. A variable's name gives nothing away.
    const isAddress = /^database(?:\.url)?$/.test(this.path.join('.')) && !/^(?:\$\{\w+\})?$/.test(tree.written);
    const keys = this.path.filter((step) => typeof step === 'string').join('.');
    if (isAddress || SECRET_PATH.test(keys) || SENT_HEADERS_PATH.test(keys)) return 'a value that is not shown';
    const text = withoutCredentials(tree.written);
    return JSON.stringify(text.length > MAX_QUOTE_LENGTH ? `${text.slice(0, MAX_QUOTE_LENGTH)}...` : text);
  }
}

/** A check may quote the value that it refuses. One that came from `${file:PATH}` is shown as it was written. */
function withoutFileValues(message: string, tree: Tree | undefined): string {
  if (tree?.kind === 'list') return tree.items.reduce(withoutFileValues, message);
  if (tree?.kind === 'map')
    return [...tree.entries.values()].map(({ value }) => value).reduce(withoutFileValues, message);
  const { written = '', readings: [value] = [] } = tree ?? {};
  if (!written.includes('${file:') || typeof value !== 'string' || value === '') return message;
  const hide = (text: string) => text.replaceAll(JSON.stringify(value).slice(1, -1), value).split(value);
  return message.split(written).flatMap(hide).join(written);
}

/** Any URL may have a key in its query. A Redis or AMQP URL may be cut off within its password, as YAML does at " #". */
const withoutCredentials = (text: string) =>
  text
    .replace(/^(\w+:\/\/)?.*@/s, '$1...@')
    .replace(/^(\w+:[^?\s]*\?).*=.*/s, '$1...')
    .replace(/^((?:redis|amqp)s?:\/\/(?:[^:[?]*:(?!\d+(?:[/?]|$))|[^?]*\?)).*/is, '$1...');

function validate<T>(schema: StandardSchemaV1<unknown, T>, value: unknown): StandardSchemaV1.Result<T> {
  if (schema instanceof z.ZodType) {
    const result = schema.safeParse(value, { error: issueMessage });
    return result.success ? { value: result.data as T } : { issues: result.error.issues };
  }
  const result = schema['~standard'].validate(value);
  return result instanceof Promise ? { issues: [{ message: 'expected a plugin with a synchronous schema' }] } : result;
}

function pathOf(issue: StandardSchemaV1.Issue): Path {
  const keys = (issue.path ?? []).map((step) => (typeof step === 'object' ? step.key : step));
  return keys.map((key) => (typeof key === 'number' ? key : String(key)));
}

function plain(tree: Tree, reread: ReadonlySet<Leaf>): unknown {
  if (tree.kind === 'leaf') return tree.readings[reread.has(tree) ? 1 : 0];
  if (tree.kind === 'list') return tree.items.map((item) => plain(item, reread));
  return Object.fromEntries([...tree.entries].map(([key, { value }]) => [key, plain(value, reread)]));
}
