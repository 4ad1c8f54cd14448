import { constants, type Stats } from 'node:fs';
import { open, realpath, stat } from 'node:fs/promises';
import { join, sep } from 'node:path';

/** These say that a path names nothing that may be served. Any other error is a fault. */
const ABSENT = new Set(['ENOENT', 'ENOTDIR', 'ENAMETOOLONG', 'ELOOP', 'EINVAL']);

export interface Located {
  /** With every link resolved. */
  readonly file: string;
  readonly stats: Stats;
}

const isHidden = (segment: string) => segment.startsWith('.') && segment !== '.well-known';

/** Finds a file or folder below `root`. Neither the path nor a link on the way may lead outside, or to a dot file. */
export async function locate(root: string, path: string): Promise<Located | undefined> {
  const segments = path.split(/[/\\]/);
  if (segments.some(isHidden)) return undefined;
  try {
    // The root is resolved each time, since a release may be put live by changing a link.
    const top = join(await realpath(root), sep);
    const file = await realpath(join(top, ...segments));
    if (!join(file, sep).startsWith(top) || file.slice(top.length).split(sep).some(isHidden)) return undefined;
    const stats = await stat(file);
    return stats.isFile() || stats.isDirectory() ? { file, stats } : undefined;
  } catch (error) {
    if (ABSENT.has((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

/** Changes whenever the file does. */
export const versionOf = ({ dev, ino, size, mtimeMs, ctimeMs }: Stats): string =>
  [dev, ino, size, mtimeMs, ctimeMs].join();

/** `undefined` if it is no longer the file that was located, or is being written. */
export async function readLocated({ file, stats }: Located): Promise<Buffer | undefined> {
  const handle = await open(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const unchanged = async () => versionOf(await handle.stat()) === versionOf(stats);
    const bytes = (await unchanged()) ? await handle.readFile() : undefined;
    return (await unchanged()) ? bytes : undefined;
  } finally {
    await handle.close();
  }
}
