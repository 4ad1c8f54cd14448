import { BATCH_SIZE, PRESENCE_MS, RESUME_MS, RUNNING, type SyncRequest } from '../model.js';
import type { StoredLane, StoredLine } from './line.js';
import { setPass } from './passes.js';

interface WeightedLane {
  lane: StoredLane;
  weight: number;
}

/** The first place of a lane that wants a pass, and whether the line has reached it. */
interface LaneFront {
  place: number;
  isReached: boolean;
}

/** Gives out the passes of one call. It matches admission.lua, which has the reasons. */
export class PassGiver {
  readonly #line: StoredLine;
  readonly #report: SyncRequest;
  #stepsLeft = BATCH_SIZE;

  constructor(line: StoredLine, report: SyncRequest) {
    this.#line = line;
    this.#report = report;
  }

  admit(): void {
    const line = this.#line;
    const { head, data } = line;
    if (head.seed === '') return;
    const allowed = Math.min(this.#report.allowed, head.round > 1 ? this.#report.available : Infinity);
    const groups = this.#byPriority();
    while (this.#stepsLeft > 0 && data.inside.size < allowed && line.credit >= 1) {
      const place = this.#nextPlace(groups, allowed - data.inside.size);
      if (place === undefined) return;
      this.#givePass(place);
      line.credit--;
      this.#stepsLeft--;
    }
  }

  #byPriority(): WeightedLane[][] {
    const rules = this.#report.lanes;
    const groups = new Map<number, WeightedLane[]>(rules.map(({ priority }) => [priority, []]));
    for (const { name, priority, weight } of rules) {
      const lane = this.#line.laneNamed(name);
      if (lane) groups.get(priority)?.push({ lane, weight });
    }
    const unlisted = this.#line.lanes.filter(({ state }) => !rules.some(({ name }) => name === state.name));
    return [...groups.values(), ...unlisted.map((lane) => [{ lane, weight: 1 }])];
  }

  #nextPlace(groups: WeightedLane[][], passes: number): number | undefined {
    const { now, skipFrom } = this.#line;
    let free = passes;
    for (const group of groups) {
      const waiting: WeightedLane[] = [];
      let best: { lane: StoredLane; turn: number; place: number } | undefined;
      for (const { lane, weight } of group) {
        const front = this.#frontOf(lane);
        const mayYetCome = !front?.isReached && lane.state.served < lane.state.joined && now < skipFrom;
        if (this.#stepsLeft === 0 || mayYetCome) return undefined;
        if (front) waiting.push({ lane, weight });
        const turn = lane.turn + weight;
        if (front?.isReached && (!best || turn > best.turn)) best = { lane, turn, place: front.place };
      }
      if (best) {
        for (const { lane, weight } of waiting) {
          lane.turn += weight;
          best.lane.turn -= weight;
        }
        return best.place;
      }
      for (const { lane } of waiting) free -= lane.seen.size;
      if (free <= 0) return undefined;
    }
    return undefined;
  }

  #frontOf(lane: StoredLane): LaneFront | undefined {
    const { state, base, seen } = lane;
    const lastEntrant = base + (this.#report.ballot ? state.drawn : 0);
    for (; this.#stepsLeft > 0; this.#stepsLeft--) {
      const place = lane.firstPresent;
      const unreached = base + state.served + 1;
      if (unreached <= lastEntrant && (place ?? Infinity) >= unreached) {
        if (!this.#line.data.ends.has(unreached)) return { place: unreached, isReached: true };
        state.served++;
      } else if (place === undefined) {
        this.#skipTo(lane, base + state.joined + 1);
        return undefined;
      } else if (place <= lastEntrant || this.#line.now - (seen.get(place) as number) <= PRESENCE_MS) {
        return { place, isReached: this.#skipTo(lane, place) };
      } else {
        seen.delete(place);
      }
    }
    return undefined;
  }

  /** Advances the lane's `served` past absent buyers, towards this place. Returns whether it got there. */
  #skipTo(lane: StoredLane, place: number): boolean {
    const gap = Math.max(0, place - lane.base - 1 - lane.state.served);
    const step = this.#line.now >= this.#line.skipFrom ? Math.min(gap, Math.floor(lane.skips)) : 0;
    lane.state.served += step;
    lane.skips -= step;
    return step === gap;
  }

  #givePass(place: number): void {
    const line = this.#line;
    const { state, base } = line.laneOf(place);
    const ends = line.data.ends.get(place) ?? 0;
    const resumes = ends > line.withdrawnAt && line.now - line.withdrawnAt < RESUME_MS;
    setPass(line, place, resumes ? ends : Math.max(line.now + this.#report.pass, ends), RUNNING);
    state.served = Math.max(state.served, place - base);
    state.admitted++;
  }
}
