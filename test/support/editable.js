import { dirname } from 'node:path';
import { startGateway, writeConfig } from './gateway.js';
import { startShop } from './shop.js';

export const reload = (gateway) => gateway.admin('/v1/reload', { method: 'POST' });

/** Replaces a gateway's file, and reloads it. */
export function apply(gateway, config) {
  writeConfig(undefined, { watch: 'off', ...config }, dirname(gateway.file));
  return reload(gateway);
}

/** A gateway whose chain is one plugin. `edit` reloads it with other options. */
export async function startEditable(t, plugin, options, { clock } = {}) {
  const shop = await startShop(t);
  const config = (options) => ({ shop, watch: 'off', chain: [{ [plugin]: options }] });
  const gateway = await startGateway(t, config(options), { clock });
  async function edit(options) {
    const { status, text } = await apply(gateway, config(options));
    if (status !== 200) throw new Error(`the reload failed: ${text}`);
  }
  return { ...gateway, shop, edit };
}
