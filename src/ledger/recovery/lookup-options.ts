import type { CampaignConfig } from '../../config/sales.js';
import type { CatalogueContents } from '../catalogue/contents.js';
import { isIndexed } from '../catalogue/entry.js';
import { withinCampaign } from '../lookup/recovery-campaign.js';
import type { Store } from '../stores/store.js';
import type { ReopenOptions } from './rebuild.js';

/** What a recovery needs to keep the index and the sale's campaign right. */
export function lookupOptions(
  sale: string,
  store: Store,
  catalogue: CatalogueContents,
  campaigns: ReadonlyMap<string, CampaignConfig> | undefined,
): Pick<ReopenOptions, 'index' | 'withinCampaign'> {
  const entry = catalogue.entries.get(sale);
  return {
    index: entry && isIndexed(entry) ? store.index : undefined,
    withinCampaign: campaigns && withinCampaign(sale, store, catalogue, campaigns),
  };
}
