// Passes, and who is present to get one. It matches passes.lua.
import { BATCH_SIZE, EXPIRED, type LineChange, RUNNING, type SyncRequest, WITHDRAWN } from '../model.js';
import type { StoredLine } from './line.js';

export function setPass(line: StoredLine, place: number, until: number, state: number): void {
  const lane = line.laneOf(place);
  line.record(['pass', place, until, state]);
  if (state === WITHDRAWN) lane.notePresent(place, line.now);
  else lane.seen.delete(place);
}

export function drop(line: StoredLine, place: number): void {
  const { ends, inside, withdrawn } = line.data;
  line.laneOf(place).seen.delete(place);
  if (!ends.has(place) || inside.has(place) || withdrawn.has(place)) line.record(['dropped', place]);
}

export function takePurchases(line: StoredLine, { bought }: SyncRequest): void {
  for (const [place, until] of bought) {
    setPass(line, place, Math.max(until, line.data.ends.get(place) ?? 0), line.head.round);
  }
}

/** Returns the passes that the worker seems not to know of. */
export function takePolls(line: StoredLine, { seen }: SyncRequest): LineChange[] {
  const passes: LineChange[] = [];
  for (const place of seen) {
    const until = line.data.ends.get(place);
    if (until === undefined || line.data.withdrawn.has(place)) line.laneOf(place).notePresent(place, line.now);
    else passes.push(['pass', place, until, RUNNING]);
  }
  return passes;
}

/** Gives the state to unused passes that end by this time. Returns whether there were any. */
function endPasses(line: StoredLine, endingBy: number, state: number): boolean {
  let count = 0;
  for (; count < BATCH_SIZE; count++) {
    const pass = line.data.takeEnding(endingBy);
    if (!pass) break;
    setPass(line, ...pass, state);
  }
  return count > 0;
}

export function expirePasses(line: StoredLine, { ballot }: SyncRequest): void {
  if (ballot) endPasses(line, line.now, EXPIRED);
  else while (line.data.takeEnding(line.now));
}

export function followStock(line: StoredLine, { out, allowed }: SyncRequest): void {
  const { head } = line;
  if (out && line.data.ends.size > 0) {
    head.out = true;
    if (endPasses(line, Infinity, WITHDRAWN)) line.withdrawnAt = line.now;
  } else if (head.out && allowed > 0) {
    head.out = false;
    head.round++;
  }
}
