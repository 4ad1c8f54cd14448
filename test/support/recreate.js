import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startGateway } from './gateway.js';
import { scratchFolder } from './scratch.js';
import { startShop } from './shop.js';

const source = (name) => `
import { reply } from '${new URL('../../dist/src/sdk/index.js', import.meta.url)}';
import plugin from '${new URL(`../../dist/plugins/${name}/index.js`, import.meta.url)}';

export default {
  ...plugin,
  name: 'recreatable',
  create(options, host) {
    let step = plugin.create(options, host);
    host.endpoint('recreate', async ({ headers }) => {
      const [old, next] = [step, plugin.create(plugin.schema.parse(JSON.parse(headers.get('x-options'))), host)];
      await next.start?.();
      step = next;
      await old.stop?.();
      return reply({});
    });
    return { start: () => step.start?.(), onRequest: (request) => step.onRequest(request) };
  },
};`;

/** A gateway whose one step is a built-in plugin's. `recreate` replaces that step with one that has other options. */
export async function startRecreatable(t, name, options, { clock } = {}) {
  const file = join(scratchFolder(t), 'recreatable.mjs');
  writeFileSync(file, source(name));
  const shop = await startShop(t);
  const gateway = await startGateway(t, { shop, plugins: [file], chain: [{ recreatable: options }] }, { clock });
  async function recreate(options) {
    const { status } = await gateway.send('/.sluice/recreate', { headers: { 'x-options': JSON.stringify(options) } });
    if (status !== 200) throw new Error(`the step could not be made again: ${JSON.stringify(gateway.logs)}`);
  }
  return { ...gateway, shop, recreate };
}
