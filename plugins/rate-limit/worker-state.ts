import type { Host } from 'sluice-gateway/sdk';
import { type Ban, BanList } from './bans.js';
import { Counters } from './counters.js';
import { CounterTable } from './table.js';
import { TopKeys } from './top-keys.js';

/** What all rate-limit steps share on one worker. It survives a reload. */
export class WorkerState {
  readonly table: CounterTable;
  readonly counters: Counters;
  readonly topKeys: TopKeys;
  readonly bans: BanList;
  /** Requests that leaky buckets are holding back. */
  paced = 0;

  constructor(host: Host) {
    this.table = new CounterTable((bytes) => host.state.shared('counters', bytes));
    this.counters = new Counters(this.table);
    this.topKeys = new TopKeys(host.state.shared('top keys', TopKeys.BYTES), this.table);
    this.bans = new BanList(host.fleet.board<Ban>('bans'));
  }
}
