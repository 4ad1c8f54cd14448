import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { NAME } from '../../config/schemas.js';
import { OperatorError } from '../../lib/errors.js';

export const journalFolder = (stateDir: string, sale: string): string => join(stateDir, 'journal', sale);

/** The sales that have a folder in the journal. With a database there may be no state directory at all. */
export function journalledSales(stateDir: string): string[] {
  const folder = journalFolder(stateDir, '');
  return existsSync(folder) ? readdirSync(folder).filter((name) => NAME.test(name)) : [];
}

/**
 * Creates the state directory if need be, and returns the name by which the store knows this gateway.
 * The name is stored with the journal, so that a gateway which lost its journal counts as a new one.
 */
export function prepareStateDir(stateDir: string): string {
  const file = join(stateDir, 'journal', 'gateway.id');
  try {
    mkdirSync(join(stateDir, 'journal'), { recursive: true });
    if (!existsSync(file)) createOnce(file, `${hostname()}-${randomBytes(4).toString('hex')}\n`);
    return readFileSync(file, 'utf8').trim();
  } catch (error) {
    throw new OperatorError(`cannot use the state_dir ${stateDir}: ${(error as Error).message}`);
  }
}

/** A generated `secret`, for a single gateway whose config has none. */
export function ownSecret(stateDir: string): string {
  const file = join(stateDir, 'secret');
  mkdirSync(stateDir, { recursive: true });
  if (!existsSync(file)) createOnce(file, randomBytes(32).toString('hex'), 0o600);
  return readFileSync(file, 'utf8');
}

/** The same, for a command that must write nothing. */
export function peekSecret(stateDir: string): string {
  const file = join(stateDir, 'secret');
  return existsSync(file) ? readFileSync(file, 'utf8') : randomBytes(32).toString('hex');
}

/** Gateways that start together in one directory all end up reading the same whole file. */
function createOnce(file: string, text: string, mode?: number): void {
  const draft = `${file}.${randomBytes(4).toString('hex')}`;
  try {
    writeFileSync(draft, text, { flush: true, mode });
    linkSync(draft, file);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}
