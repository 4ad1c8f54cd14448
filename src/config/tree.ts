import { isAlias, isMap, isScalar, isSeq, LineCounter, type Node, parseDocument, type Scalar } from 'yaml';
import type { Path, Problem } from './problems.js';
import { type Environment, type SecretFiles, Variables } from './variables.js';

/** Counted with aliases expanded, which stops a "billion laughs" file. */
const MAX_VALUES = 200_000;
const MAX_DEPTH = 64;

/** A top-level key that only holds anchors, as in Compose and GitLab CI. Its value is read where an alias uses it. */
export const ANCHORS_KEY = /^(?:x-|\.)/;

export interface Position {
  line: number;
  column: number;
}

export interface Leaf extends Position {
  kind: 'leaf';
  /** What the text may mean, likeliest first: `42` is a number or text, `on` is text or true. */
  readings: unknown[];
  /** Undefined when nothing was written. */
  written: string | undefined;
  /** It names a variable that is not set, and that has been reported. */
  unset: boolean;
}

export interface List extends Position {
  kind: 'list';
  items: Tree[];
}

export interface Mapping extends Position {
  kind: 'map';
  entries: Map<string, { key: Position; value: Tree }>;
}

/** A YAML file with aliases, merges and variables resolved, in which every value knows its place. */
export type Tree = Leaf | List | Mapping;

class TooBig extends Error {}

/** Returns no tree when the text is not YAML. */
export function parseTree(
  text: string,
  environment: Environment,
  problems: Problem[],
  files?: SecretFiles,
): Tree | undefined {
  // YAML counts a lone CR as a line break, but the parser does not.
  const variables = new Variables(text.replace(/\r\n?/g, '\n'), environment, files);
  const lineCounter = new LineCounter();
  const document = parseDocument(variables.masked, { lineCounter, prettyErrors: false, uniqueKeys: false });
  const positionAt = (offset = 0): Position => {
    const { line, col } = lineCounter.linePos(offset);
    return { line: Math.max(line, 1), column: Math.max(col, 1) };
  };
  for (const error of [...document.errors, ...document.warnings]) {
    const message = error.code === 'MULTIPLE_DOCS' ? 'expected one YAML document, got several' : error.message;
    const position = positionAt(error.pos[0]);
    const line = variables.masked.slice(...lineCounter.lineStarts.slice(position.line - 1, position.line + 1));
    const hint = line.includes('\u00a0') ? '; this line has a no-break space (U+00A0), which is no space to YAML' : '';
    problems.push({ ...position, path: [], message: variables.unmask(message) + hint });
  }
  if (problems.length > 0) return undefined;

  let values = 0;
  function convert(node: unknown, path: Path): Tree {
    if (++values > MAX_VALUES || path.length > MAX_DEPTH) throw new TooBig();
    const position = positionAt((node as Node | null)?.range?.[0]);
    if (isAlias(node)) {
      const target = node.resolve(document);
      if (!target) problems.push({ ...position, path, message: `no anchor &${node.source} stands before this alias` });
      return convert(target, path);
    }
    if (isSeq(node)) {
      return { kind: 'list', ...position, items: node.items.map((item, index) => convert(item, [...path, index])) };
    }
    if (isMap(node)) return { kind: 'map', ...position, entries: entriesOf(node.items, path) };
    return leafOf(isScalar(node) ? node : undefined, position, path);
  }

  function entriesOf(pairs: { key: unknown; value: unknown }[], path: Path): Mapping['entries'] {
    const own: Mapping['entries'] = new Map();
    const merged: Tree[] = [];
    for (const pair of pairs) {
      const key = positionAt((pair.key as Node | null)?.range?.[0]);
      const name = variables.unmask(String(isScalar(pair.key) ? pair.key.source : pair.key));
      if (path.every((step) => step === '<<' || typeof step === 'number') && ANCHORS_KEY.test(name)) continue;
      const value = convert(pair.value, [...path, name]);
      const earlier = own.get(name)?.key;
      if (name === '<<') merged.push(...(value.kind === 'list' ? value.items : [value]));
      else if (earlier) problems.push({ ...key, path, message: `"${name}" is already set on line ${earlier.line}` });
      else own.set(name, { key, value: pair.value === null ? { ...value, ...key } : value });
    }
    for (const tree of merged) {
      if (tree.kind !== 'map') problems.push({ ...tree, path, message: 'expected a map to merge with <<' });
      else for (const [name, entry] of tree.entries) if (!own.has(name)) own.set(name, entry);
    }
    return own;
  }

  function leafOf(scalar: Scalar | undefined, position: Position, path: Path): Leaf {
    const leaf: Leaf = { kind: 'leaf', ...position, readings: [null, undefined], written: undefined, unset: false };
    if (!scalar || scalar.value === null) return leaf;
    const source = scalar.source ?? '';
    const text = variables.fill(source, (message) => {
      leaf.unset = true;
      problems.push({ ...position, path, message });
    });
    leaf.written = variables.unmask(source);
    leaf.readings = typeof scalar.value === 'string' ? [text, ...otherReadings(text.trim())] : [scalar.value, text];
    return leaf;
  }

  try {
    return convert(document.contents, []);
  } catch (error) {
    if (!(error instanceof TooBig)) throw error;
    const message = `expected at most ${MAX_VALUES} values, nested at most ${MAX_DEPTH} deep, with aliases expanded`;
    problems.push({ line: 1, column: 1, path: [], message });
    return undefined;
  }
}

function otherReadings(text: string): unknown[] {
  if (text === '') return [undefined];
  if (/^(?:true|on|yes)$/i.test(text)) return [true];
  if (/^(?:false|off|no)$/i.test(text)) return [false];
  if (/^[+-]?\d+(?:_\d{3})*(?:\.\d+)?$/.test(text)) return [Number(text.replaceAll('_', ''))];
  return [];
}
