import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { resolve as resolveImport } from 'import-meta-resolve';
import type { Config } from '../../config/config.js';
import { NAME, NAME_RULE, text } from '../../config/schemas.js';
import { within } from '../../lib/deadline.js';
import { messageOf } from '../../lib/errors.js';
import type { Plugin } from '../../sdk/index.js';

const BUILT_IN = new URL('../../../plugins/', import.meta.url);

/** Each has a folder of its name. */
export const BUILT_IN_PLUGINS: readonly string[] = readdirSync(BUILT_IN);

/** The `plugin` label of requests that the gateway itself or the shop answered. */
export const GATEWAY_LAYER = 'gateway';
export const UPSTREAM_LAYER = 'upstream';

/** The folders of the modules that this thread has loaded for `plugins:`. */
export const pluginFolders = new Set<string>();

/** Failures by URL. Node caches a failed import, so a retry adds this count to the URL as a fragment. */
const failedImports = new Map<string, number>();

/** How long a module may take to load, and what ends the wait sooner. */
export interface ImportLimit {
  time: number;
  signal?: AbortSignal;
}

async function importPlugin(url: string, limit: ImportLimit | undefined): Promise<Plugin> {
  pluginFolders.add(URL.parse('.', url)?.pathname ?? url);
  const failures = failedImports.get(url) ?? 0;
  try {
    const importing = import(failures > 0 && url.startsWith('file:') ? `${url}#${failures}` : url);
    const module = await (limit
      ? within(limit.time, importing, { setting: 'limits.hook_time', signal: limit.signal })
      : importing);
    return checked(module.default);
  } catch (error) {
    failedImports.set(url, failures + 1);
    throw error;
  }
}

/** Loads the built-in plugins and those under `plugins:`, and adds the `given` ones. What fails is reported in the file. */
export async function loadPlugins(
  config: Pick<Config, 'plugins' | 'folder'>,
  limit?: ImportLimit,
  given: readonly Plugin[] = [],
): Promise<Map<string, Plugin>> {
  const plugins = new Map<string, Plugin>();
  const add = (plugin: Plugin) => {
    if (plugins.has(plugin.name) || [GATEWAY_LAYER, UPSTREAM_LAYER].includes(plugin.name)) {
      throw new Error(`the name "${plugin.name}" is taken`);
    }
    plugins.set(plugin.name, plugin);
  };

  for (const folder of BUILT_IN_PLUGINS) {
    add(checked((await import(new URL(`${folder}/index.js`, BUILT_IN).href)).default));
  }
  for (const plugin of given) add(checked(plugin));
  for (const entry of config.plugins) {
    const specifier = entry.read(text)?.value;
    if (specifier === undefined) continue;
    try {
      add(await importPlugin(resolveImport(specifier, pathToFileURL(join(config.folder, '/')).href), limit));
    } catch (error) {
      limit?.signal?.throwIfAborted();
      const [cause] = messageOf(error).split('\n');
      entry.report(`cannot load the plugin ${JSON.stringify(specifier)}: ${cause}`);
    }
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
