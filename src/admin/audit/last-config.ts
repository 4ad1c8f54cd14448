import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const FILE = 'audit-config-hash';

/**
 * Notes the hash of the config in use, so that the next start can tell whether the file was edited meanwhile. Returns the
 * hash that it replaces. It makes no state directory, and a gateway runs whether or not it can write there.
 */
export function replaceLastConfig(stateDir: string, hash: string): string | undefined {
  const file = join(stateDir, FILE);
  const last = unlessFailing(() => /^[\da-f]{12}$/.exec(readFileSync(file, 'utf8'))?.[0]);
  if (last !== hash) unlessFailing(() => writeFileSync(file, hash));
  return last;
}

function unlessFailing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
