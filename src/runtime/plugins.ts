import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { resolve as resolveImport } from 'import-meta-resolve';
import type { Config } from '../config/config.js';
import { NAME, NAME_RULE, text } from '../config/schemas.js';
import type { Plugin } from '../sdk/index.js';

const BUILT_IN = new URL('../../plugins/', import.meta.url);

/** The metric labels of what is not a plugin. */
export const GATEWAY_LAYER = 'gateway';
export const UPSTREAM_LAYER = 'upstream';

/** Loads the built-in plugins and those under `plugins:`, all in the same way. What fails is reported in the file. */
export async function loadPlugins(config: Pick<Config, 'plugins' | 'folder'>): Promise<Map<string, Plugin>> {
  const plugins = new Map<string, Plugin>();
  const add = async (specifier: string, from: URL) => {
    const plugin = checked((await import(resolveImport(specifier, from.href))).default);
    if (plugins.has(plugin.name) || [GATEWAY_LAYER, UPSTREAM_LAYER].includes(plugin.name)) {
      throw new Error(`the name "${plugin.name}" is taken`);
    }
    plugins.set(plugin.name, plugin);
  };

  for (const folder of readdirSync(BUILT_IN)) await add(`./${folder}/index.js`, BUILT_IN);
  for (const entry of config.plugins) {
    const specifier = entry.read(text)?.value;
    if (specifier === undefined) continue;
    await add(specifier, pathToFileURL(join(config.folder, '/'))).catch((error: unknown) => {
      const [cause] = String(error instanceof Error ? error.message : error).split('\n');
      entry.report(`cannot load the plugin ${JSON.stringify(specifier)}: ${cause}`);
    });
  }
  return plugins;
}

function checked(exported: Partial<Plugin> | undefined): Plugin {
  if (exported?.api !== 1) throw new Error(`expected a default export with api: 1, got api: ${exported?.api}`);
  if (typeof exported.name !== 'string' || !NAME.test(exported.name)) throw new Error(`expected ${NAME_RULE}`);
  if (typeof exported.schema?.['~standard']?.validate !== 'function') throw new Error('expected a Standard Schema');
  if (typeof exported.create !== 'function') throw new Error('expected a create function');
  return exported as Plugin;
}
