import { dirname } from 'node:path';
import { startGateway, writeConfig } from './gateway.js';
import { startShop } from './shop.js';

/** A gateway whose chain is one plugin. `edit` reloads it with other options. */
export async function startEditable(t, plugin, options, { clock } = {}) {
  const shop = await startShop(t);
  const config = (options) => ({ shop, watch: 'off', chain: [{ [plugin]: options }] });
  const gateway = await startGateway(t, config(options), { clock });
  async function edit(options) {
    writeConfig(t, config(options), dirname(gateway.file));
    const { status, text } = await gateway.admin('/v1/reload', { method: 'POST' });
    if (status !== 200) throw new Error(`the reload failed: ${text}`);
  }
  return { ...gateway, shop, edit };
}
