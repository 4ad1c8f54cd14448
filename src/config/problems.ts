import { closest, distance } from 'fastest-levenshtein';

export type Path = readonly (string | number)[];

export interface Problem {
  line: number;
  column: number;
  path: Path;
  message: string;
}

const formatPath = (path: Path) =>
  path.map((key, index) => (typeof key === 'number' ? `[${key}]` : index === 0 ? key : `.${key}`)).join('');

/** No key under `admin` is longer than "listen". */
const MAX_ADMIN_KEY_LENGTH = 6;

/** A slip such as `token:SECRET`, without its space, makes a key of a token. The line and the column still find it. */
function withoutTokens(problem: Problem): Problem {
  if (problem.path[0] !== 'admin') return problem;
  const shown = (key: string) => (key.length > MAX_ADMIN_KEY_LENGTH ? '...' : key);
  const path = problem.path.map((step) => (typeof step === 'string' ? shown(step) : step));
  const message = problem.message
    .replace(/(?<=^unknown key ")(?:[^"\\]|\\.)*/, shown)
    .replace(/(?<=^").*(?=" is already set)/s, shown)
    .replace(/(?<=^no anchor &)\S+/, shown);
  return { ...problem, path, message };
}

export function formatProblem(file: string, problem: Problem): string {
  const { line, column, path, message } = withoutTokens(problem);
  return `${file}:${line}:${column} ${path.length > 0 ? `${formatPath(path)}: ` : ''}${message}`;
}

/** In the order of the file. A value that several routes share, by an alias or a preset, is reported once. */
export function formatProblems(file: string, problems: readonly Problem[]): string[] {
  const lines = new Map<string, string>();
  for (const problem of problems.toSorted((a, b) => a.line - b.line || a.column - b.column)) {
    const { line, column, path, message } = problem;
    const key = JSON.stringify([line, column, path.findLast((step) => typeof step === 'string'), message]);
    if (!lines.has(key)) lines.set(key, formatProblem(file, problem));
  }
  return [...lines.values()];
}

/** Everything that is wrong with a file, one line each. */
export class ConfigError extends Error {
  constructor(file: string, problems: readonly Problem[]) {
    super(formatProblems(file, problems).join('\n'));
  }
}

/** `unknown plugin "cahce"; did you mean "cache"?` */
export function unknown(kind: string, name: string, known: readonly string[]): string {
  const prefix = `unknown ${kind} ${JSON.stringify(name)}`;
  if (known.length === 0) return `${prefix}; there are none here`;
  // Other programs say "ssl", which is spelled more like "sasl".
  if (name === 'ssl' && known.includes('tls')) return `${prefix}; did you mean "tls"?`;
  const nearest = closest(name, known);
  if (distance(name, nearest) <= Math.max(2, name.length / 3)) return `${prefix}; did you mean "${nearest}"?`;
  return `${prefix}; expected one of ${known.join(', ')}`;
}
