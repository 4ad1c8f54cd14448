import { statSync } from 'node:fs';
import { cutOf } from '../config/changes.js';
import type { Config } from '../config/config.js';
import { readSource, type Source } from '../config/source.js';
import type { Reloader } from './reloader.js';
import type { Worker } from './worker.js';

const CHECK_INTERVAL_MS = 200;

/** A file that has only lost its end may still be being written. */
const TRUNCATED_FILE_WAIT_MS = 3000;

const certificateFiles = ({ tls, admin }: Config) => [...(tls?.files ?? []), ...(admin?.tls?.files ?? [])];

const secretFiles = ({ files }: Source) => [...(files?.values() ?? [])].map(({ path }) => path);

/** Identifies a file's version. `statSync` follows links, so a rename or a swapped symlink counts as a write. */
function fileVersion(file: string): string {
  try {
    const { ino, size, mtimeMs, ctimeMs } = statSync(file);
    return `${ino} ${size} ${mtimeMs} ${ctimeMs}`;
  } catch {
    return 'unreadable';
  }
}

/**
 * Reloads when the config, a certificate or a secret's file has changed and then stayed still. It polls, since file events are lost
 * on renames and on mounted volumes. Returns a function that stops watching.
 */
export function watchConfig(reloader: Reloader, worker: Worker): () => void {
  const { file } = reloader.source;
  const versions = () => [file, ...certificateFiles(worker.config), ...secretFiles(reloader.source)].map(fileVersion);
  const textNow = () => {
    try {
      return readSource(file, {}).text;
    } catch {
      return undefined;
    }
  };
  let seen = versions();
  let certificate = seen.slice(1).join();
  // The file may have changed while the gateway was starting.
  let changedAt: number | undefined = performance.now();

  const timer = setInterval(() => {
    const now = versions();
    if (now.join() !== seen.join()) changedAt = performance.now();
    const still = now.join() === seen.join();
    seen = now;
    if (changedAt === undefined || !still || !worker.config.watch) return;
    const text = textNow();
    const isTruncated = text !== undefined && cutOf(reloader.source.text, text) === 'after a line';
    if (isTruncated && performance.now() - changedAt < TRUNCATED_FILE_WAIT_MS) return;
    const hasChanged = text === undefined || text !== reloader.lastText || certificate !== now.slice(1).join();
    changedAt = undefined;
    certificate = now.slice(1).join();
    if (hasChanged) void reloader.reload('file');
  }, CHECK_INTERVAL_MS);
  return () => clearInterval(timer);
}
