import { readFileSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { ConfigError } from './problems.js';
import { readSecretFiles } from './secret-files.js';
import type { Environment, SecretFiles } from './variables.js';

const MAX_FILE_BYTES = 4 * 2 ** 20;

/** All that a config is made from. Every worker reads the same source, never the file. */
export interface Source {
  file: string;
  text: string;
  environment: Environment;
  files?: SecretFiles;
}

export function readSource(file: string, environment: Environment): Source {
  try {
    if (statSync(file).size > MAX_FILE_BYTES) throw new Error('it is larger than 4MB');
    const text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
    return { file, text, environment: { ...environment }, files: readSecretFiles(text, dirname(file)) };
  } catch (error) {
    const message =
      (error as NodeJS.ErrnoException).code === 'ENOENT'
        ? 'there is no such file; name another with -c, or write one with: sluice init'
        : `cannot read this file as UTF-8 text: ${(error as Error).message}`;
    throw new ConfigError(file, [{ line: 1, column: 1, path: [], message }]);
  }
}
