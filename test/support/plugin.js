import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from './scratch.js';

const SDK = new URL('../../dist/src/sdk/index.js', import.meta.url);

/** Writes a plugin's file, and returns its path. `create` is copied as text; it gets the SDK as a third argument. */
export function writePlugin(t, name, create, file = join(scratchFolder(t), `${name}.mjs`)) {
  const plugin = `{ name: '${name}', schema: sdk.z.any(), create: (options, host) => (${create})(options, host, sdk) }`;
  writeFileSync(file, `import * as sdk from '${SDK}';\nexport default sdk.definePlugin(${plugin});\n`);
  return file;
}
