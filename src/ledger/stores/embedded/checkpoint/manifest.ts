import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { CoveredFile } from './coverage.js';
import type { TableInfo } from './table.js';

/** To be raised whenever a checkpoint's contents or their meaning change. One of another version is made anew. */
const VERSION = 2;

export const MANIFEST = 'manifest';

/** Says what a checkpoint consists of. Replacing this file is what makes a new checkpoint count. */
export interface Manifest<State> {
  coverage: CoveredFile[];
  tables: TableInfo[];
  /** All that is not in the tables. */
  state: State;
}

const firstLineFor = (json: string) => `sluice checkpoint ${VERSION} ${crc32(json)}`;

export async function readManifest<State>(folder: string): Promise<Manifest<State>> {
  const [firstLine, json = ''] = (await readFile(join(folder, MANIFEST), 'utf8')).split('\n');
  if (firstLine !== firstLineFor(json)) throw new Error('its manifest is damaged, or of another version of Sluice');
  return JSON.parse(json);
}

export async function writeManifest<State>(folder: string, manifest: Manifest<State>): Promise<void> {
  const json = JSON.stringify(manifest);
  const draft = join(folder, `${MANIFEST}.new`);
  await writeFile(draft, `${firstLineFor(json)}\n${json}\n`, { flush: true });
  await rename(draft, join(folder, MANIFEST));
}
