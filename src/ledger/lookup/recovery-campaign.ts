import type { CampaignConfig } from '../../config/sales.js';
import type { CatalogueContents } from '../catalogue/contents.js';
import { type Command, type CommandResult, isPutOff } from '../model/commands.js';
import type { Store } from '../stores/store.js';
import { Campaigns, canTakeUnits } from './campaigns.js';
import { IndexClient } from './index-client.js';
import { SaleDirectory } from './sale-directory.js';

/** Runs one of the settlements that a recovery applies. `apply` runs a step on the frozen sale. */
export type RecoveryStep = (command: Command, apply: (command: Command) => Promise<CommandResult>) => Promise<unknown>;

/**
 * Keeps the late payments that a recovery applies within the campaign's limit. Undefined if the sale has none. Where the
 * buyer's other sales cannot be counted, the payment takes its units: otherwise they could be sold a second time. With a
 * database they always can be, since it counts for a sale that is lost or frozen too.
 */
export function withinCampaign(
  sale: string,
  store: Store,
  catalogue: CatalogueContents,
  campaigns: ReadonlyMap<string, CampaignConfig>,
): RecoveryStep | undefined {
  const entry = (name: string) => catalogue.entries.get(name);
  const campaign = entry(sale)?.definition.campaign;
  if (campaign === undefined) return undefined;
  const recorded = store.database?.sales;
  const counter = new Campaigns({
    index: new IndexClient(store.index, { mayBeNew: () => false }),
    directory: new SaleDirectory({ replica: catalogue, entry, isOutOfReach: false, isUsable: true }),
    log: { error() {} },
    campaigns: () => campaigns,
    fileSales: async () => [...catalogue.unindexed].filter((name) => catalogue.opened.has(name)),
    recorded,
    settle: (other, command) => store.apply(other, command),
    async call(other, command) {
      const result = await store.apply(other, command);
      const buyer = command.op === 'find' ? command.buyer : undefined;
      if (!recorded || buyer === undefined || !isPutOff(result)) return result;
      return { ...result, code: 'ok', units: (await recorded.unitsOf(buyer)).get(other) };
    },
  });
  return async (command, apply) => {
    const counted = canTakeUnits(command) && (await counter.run(campaign, sale, command, (_sale, step) => apply(step)));
    return counted && counted.code !== 'try_again' ? counted : apply(command);
  };
}
