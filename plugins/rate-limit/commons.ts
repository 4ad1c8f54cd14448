import type { Host } from 'sluice-gateway/sdk';
import { type Ban, Bans } from './bans.js';
import { Counters } from './counters.js';
import { Roster } from './roster.js';
import { Table } from './table.js';

/** For all limits and workers together: 48 MB, of which only the part in use is resident. */
const SLOTS = 2 ** 20;

/** What all entries have in common on one worker. It outlives a reload. */
export class Commons {
  readonly table: Table;
  readonly counters: Counters;
  readonly roster: Roster;
  readonly bans: Bans;
  /** Requests that leaky buckets are holding back. */
  paced = 0;

  constructor(host: Host) {
    this.table = new Table(host.shared('counters', Table.bytesFor(SLOTS)));
    this.counters = new Counters(this.table);
    this.roster = new Roster(host.shared('roster', Roster.BYTES), this.table);
    this.bans = new Bans(host.fleet.board<Ban>('bans'));
  }
}
