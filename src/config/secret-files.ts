import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { filesNamedIn } from './variables.js';

const MAX_FILES = 256;
const MAX_BYTES = 64 * 1024;

/** The files that `${file:PATH}` names, by the path as it is written. */
export function readSecretFiles(text: string, folder: string) {
  return new Map(
    filesNamedIn(text).map((written, index) => {
      const path = resolve(folder, written);
      return [written, { path, ...(index < MAX_FILES ? read(path) : { fault: `there are over ${MAX_FILES} files` }) }];
    }),
  );
}

function read(path: string): { value: string } | { fault: string } {
  try {
    const stats = statSync(path);
    // Reading a pipe could block for ever.
    if (!stats.isFile()) return { fault: 'it is not a regular file' };
    if (stats.size > MAX_BYTES) return { fault: 'it is larger than 64KB' };
    const value = new TextDecoder().decode(readFileSync(path)).trim();
    if (/[\0\ufffd]/.test(value)) return { fault: 'it is not UTF-8 text' };
    // An empty value would unset an optional key, such as a token.
    return value === '' ? { fault: 'it is empty' } : { value };
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    return { fault: code === 'ENOENT' ? 'there is no such file' : `it cannot be read (${code})` };
  }
}
