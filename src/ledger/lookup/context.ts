import type { CampaignConfig } from '../../config/sales.js';
import type { Log } from '../../sdk/index.js';
import type { Command, CommandResult } from '../model/commands.js';
import type { PendingWork } from '../record/pending-work.js';
import type { Store } from '../stores/store.js';
import type { IndexClient } from './index-client.js';
import type { IndexMarks } from './index-marks.js';
import type { SaleDirectory } from './sale-directory.js';

export type Apply = (sale: string, command: Command) => Promise<CommandResult>;

/** What the index and the campaigns need of a worker. */
export interface LookupOwner {
  readonly store: Store;
  readonly log: Log;
  readonly stateDir: string;
  readonly pending: PendingWork;
  /** One worker of each gateway rebuilds the index, and takes over what earlier runs have left. */
  readonly lead: boolean;
  /** Those of this gateway's file, as it is now. */
  campaigns(): ReadonlyMap<string, CampaignConfig>;
  /** The files' sales that may have claims, of one campaign or of any. They are asked whatever the index says. */
  fileSales(campaign?: string): Promise<string[]>;
  /** Undefined if the sale did not answer. */
  call(sale: string, command: Command): Promise<CommandResult | undefined>;
  /** Sends a command to a sale, and keeps it until the sale has taken it. */
  settle(sale: string, command: Command): Promise<unknown>;
}

export interface LookupContext extends LookupOwner {
  readonly index: IndexClient;
  readonly directory: SaleDirectory;
  /** Set if there is a database. */
  readonly marks: IndexMarks | undefined;
}
