// Node's hooks for loading the built code into a simulation.
import { patch } from './safeguards.js';

const LEDGER = new URL('../dist/src/ledger/', import.meta.url).href;
const SQL = `${LEDGER}record/database/sql/database.js`;
const DYNAMIC_IMPORT = /\bimport\(('\.[^']+')\)/g;

/** The name of the safeguard to leave out, if any. */
let without;

export function initialize(data) {
  ({ without } = data);
}

/** The simulated database takes the place of the SQL one. */
export async function resolve(specifier, context, next) {
  const resolved = await next(specifier, context);
  return resolved.url === SQL ? next(new URL('./database/open.js', import.meta.url).href, context) : resolved;
}

/** A dynamic import takes real time, which no seed decides, so those of the ledger become static. */
export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (!url.includes('/dist/src/')) return loaded;
  const source = patch(without, url, String(loaded.source));
  if (!url.startsWith(LEDGER)) return { ...loaded, source };
  const imports = [];
  const body = source.replace(DYNAMIC_IMPORT, (_call, path) => {
    imports.push(`import * as imported${imports.length} from ${path};`);
    return `Promise.resolve(imported${imports.length - 1})`;
  });
  return { ...loaded, source: `${body}\n${imports.join('\n')}` };
}
