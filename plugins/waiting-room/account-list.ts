import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Host, OptionError, oneOrMore, z } from 'sluice-gateway/sdk';

/** A lane's `accounts`: files, each perhaps with the heading of the column that has the ids. */
export const accountFiles = oneOrMore(
  z.union(
    [z.string().min(1), z.strictObject({ file: z.string().min(1), column: z.string().min(1).optional() })],
    'expected a file, or "file" and "column"',
  ),
);

/** The buyers whom some files list. */
export class AccountList {
  readonly #files: readonly { file: string; column?: string }[];
  readonly #host: Host;
  #lists: readonly { has(id: string): boolean }[] = [];

  constructor(files: z.infer<typeof accountFiles>, host: Host) {
    this.#files = files.map((written) => (typeof written === 'string' ? { file: written } : written));
    this.#host = host;
    // `sluice check` does not prepare, and should still notice a wrong name.
    for (const { file } of this.#files) {
      if (!statSync(resolve(host.gateway.configDir, file), { throwIfNoEntry: false })?.isFile())
        throw new OptionError(`cannot use ${file}: there is no such file`, 'lanes');
    }
  }

  async prepare(): Promise<void> {
    this.#lists = await Promise.all(this.#files.map(({ file, column }) => this.#host.gateway.readIds(file, column)));
  }

  has(id: string): boolean {
    return this.#lists.some((list) => list.has(id));
  }
}
