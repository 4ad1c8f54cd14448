// Handing out numbers, and taking them away. It matches numbers.lua.
import {
  ADDRESS_FULL,
  BAN_BAR_MS,
  BATCH_SIZE,
  capacityOf,
  INVITATION_USED,
  type Join,
  MAX_ENTRY_MOVES,
  movedMarker,
  NOT_INVITED,
  ROOM_FULL,
  type SyncRequest,
} from '../model.js';
import type { StoredLane, StoredLine } from './line.js';

export function evict(line: StoredLine, number: number, barredUntil: number): void {
  if (!line.data.evicted.has(number)) line.record(['evicted', number, barredUntil]);
}

/** Returns how many of the bans are done with. */
export function takeBans(line: StoredLine, { bans }: SyncRequest): number {
  let left = BATCH_SIZE;
  for (const [index, tag] of bans.entries()) {
    // As text, which is Redis's order.
    const numbers = line.data.tagged.get(tag)?.sort().splice(0, left) ?? [];
    for (const number of numbers) evict(line, number, line.now + BAN_BAR_MS);
    left -= numbers.length;
    if (left === 0) return index;
  }
  return bans.length;
}

/** Undefined if the entry may move no more. */
function movedEntry(entry: string, account: string | undefined): string | undefined {
  const [id, sealed, moves = 0] = entry.split(':');
  if (sealed) return entry;
  if (account) return `${id}:${account}`;
  return Number(moves) < MAX_ENTRY_MOVES ? `${id}::${Number(moves) + 1}` : undefined;
}

export function move(line: StoredLine, from: string, to: string, account?: string): void {
  const { numbers, entries } = line.data;
  const number = numbers.get(from);
  if (!number || numbers.get(to)) return;
  const former = entries.get(number);
  const entry = former && movedEntry(former, account);
  if (former && !entry) return;
  line.record(['join', to, number, '']);
  line.record(['join', from, 0, '']);
  line.record(['join', movedMarker(number), number, '']);
  if (entry) line.record(['entry', number, to, entry]);
}

export function join(line: StoredLine, report: SyncRequest, asked: Join): number {
  const { numbers, evicted, ends, withdrawn } = line.data;
  const old = numbers.get(asked.buyer);
  const qualify = (former: number) =>
    asked.lane
      ? append(line, report, line.laneNamed(asked.lane), { ...asked, replaces: undefined }, former)
      : NOT_INVITED;
  if (!old) return qualify(0);

  const sameLine = report.known?.epoch === line.head.epoch;
  const barredUntil = evicted.get(old);
  if (barredUntil === undefined && sameLine && old === asked.replaces && !(report.ballot && line.head.closed)) {
    return append(line, report, line.laneNamed(asked.lane), asked, old);
  }
  const [spentNumber, place = 0] = asked.spent ?? [];
  const isSpent = sameLine && spentNumber === old && (ends.get(place) ?? 0) <= line.now && !withdrawn.has(place);
  if (barredUntil === undefined ? !isSpent : barredUntil > line.now) return old;
  if (barredUntil !== undefined && report.invitation_only) return qualify(old);
  const lane = line.laneOf(report.invitation_only ? old : 0);
  return append(line, report, lane, { ...asked, invitation: undefined, replaces: undefined }, old);
}

/** `old` is the number that the buyer had, or 0. */
function append(line: StoredLine, report: SyncRequest, lane: StoredLane | undefined, asked: Join, old: number): number {
  const { buyer, address, tags, invitation, entry } = asked;
  const { addresses, invitations } = line.data;
  if (!lane || line.lanes.reduce((sum, { state }) => sum + state.joined, 0) >= capacityOf(report)) return ROOM_FULL;
  const [id, uses = 0] = invitation ?? [];
  if (id && (invitations.has(`${id} ${buyer}`) || (invitations.get(id) ?? 0) >= uses)) return INVITATION_USED;
  const isCounted = !old && report.per_address > 0;
  if (isCounted && (addresses.get(address) ?? 0) >= report.per_address) return ADDRESS_FULL;

  if (id) line.record(['invited', id, buyer]);
  if (old && old === asked.replaces) evict(line, old, 0);
  const { state, base } = lane;
  const number = base + ++state.joined;
  line.record(['join', buyer, number, isCounted ? address : '', tags]);
  if (entry && !line.head.closed) line.record(['entry', number, buyer, entry]);
  if (line.head.closed && state.joined <= state.served + report.reach) lane.notePresent(number, line.now);
  return number;
}
