import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import Slugger from 'github-slugger';
import { marked } from 'marked';
import { ROOT } from './gateway.js';

/** The files under a folder of the checkout whose names match, as paths from its root. */
export const filesIn = (folder, pattern) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => pattern.test(name) && !name.includes('node_modules'))
    .map((name) => join(folder, name));

export const read = (file) => readFileSync(join(ROOT, file), 'utf8');

const plainText = ({ tokens, text }) => tokens?.map(plainText).join('') ?? text;

function readPage(file) {
  const tokens = [];
  marked.walkTokens(marked.lexer(read(file)), (token) => {
    tokens.push(token);
  });
  const all = (...types) => tokens.filter(({ type }) => types.includes(type));
  const slugger = new Slugger();
  return { file, all, anchors: all('heading').map((heading) => slugger.slug(plainText(heading))) };
}

/** Every page: `all(...types)` gives its Markdown tokens, and `anchors` are as GitHub makes them. */
export const PAGES = ['README.md', 'CONTRIBUTING.md', ...filesIn('docs', /\.md$/), ...filesIn('examples', /\.md$/)].map(
  readPage,
);

/** What stands in backticks in a table's cell. */
export const codesIn = (cell) => cell.tokens.filter(({ type }) => type === 'codespan').map(({ text }) => text);
