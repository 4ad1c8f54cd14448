import TinyQueue from 'tinyqueue';
import { GENERAL, type LaneState, type LineChange, type LineState, type Pass, RUNNING, WITHDRAWN } from '../model.js';

/** How files from before lanes have the mark. */
type SingleLaneMark = Pick<LineState, 'epoch' | 'seed'> & Omit<LaneState, 'name'>;

/** One line of the embedded room's file. */
export type RoomEntry =
  | ['mark', mark: LineState | SingleLaneMark]
  | ['join', buyer: string, number: number, address: string, tags?: string[]]
  | ['invited', id: string, buyer: string]
  | ['pass' | 'bought', ...Pass]
  | ['dropped', place: number]
  | ['announced', cursor: number]
  | LineChange;

function withLanes(mark: LineState | SingleLaneMark): LineState {
  if ('lanes' in mark) return mark;
  const { epoch, seed, ...counts } = mark;
  return { epoch, closed: seed !== '', seed, out: false, round: 1, lanes: [{ name: GENERAL, ...counts }] };
}

/** The order of a Redis sorted set, whose ties are broken as text. */
const byEnd = (a: Pass, b: Pass) => a[1] - b[1] || (String(a[0]) < String(b[0]) ? -1 : 1);

/** The embedded room's persistent state, which `apply` builds from the lines of its file. */
export class RoomData {
  mark: LineState | undefined;
  readonly log: LineChange[] = [];
  announced = 0;
  readonly numbers = new Map<string, number>();
  readonly addresses = new Map<string, number>();
  /** The uses of each invitation by its id, and 1 for each "ID BUYER" that has used it. */
  readonly invitations = new Map<string, number>();
  readonly tagged = new Map<string, number[]>();
  readonly evicted = new Map<number, number>();
  readonly entries = new Map<number, string>();
  /** When each place's pass expires. */
  readonly ends = new Map<number, number>();
  readonly withdrawn = new Set<number>();
  /** Places with an unused pass. */
  readonly inside = new Set<number>();
  readonly #ending = new TinyQueue<Pass>([], byEnd);

  apply(entry: RoomEntry): void {
    switch (entry[0]) {
      case 'mark':
        this.mark = withLanes(entry[1]);
        break;
      case 'join':
        this.#join(entry[1], entry[2], entry[3], entry[4]);
        break;
      case 'invited':
        increment(this.invitations, entry[1]);
        increment(this.invitations, `${entry[1]} ${entry[2]}`);
        break;
      case 'pass':
        this.#setPass(entry[1], entry[2], entry[3] ?? RUNNING);
        break;
      // Only in files from before passes had states.
      case 'bought':
        this.#setPass(entry[1], Math.max(entry[2], this.ends.get(entry[1]) ?? 0), 1);
        break;
      case 'dropped':
        this.inside.delete(entry[1]);
        this.withdrawn.delete(entry[1]);
        this.ends.set(entry[1], this.ends.get(entry[1]) ?? 0);
        break;
      case 'announced':
        this.announced = entry[1];
        break;
      default:
        if (entry[0] === 'evicted') this.evicted.set(entry[1], entry[2]);
        if (entry[0] === 'entry') this.entries.set(entry[1], entry[3]);
        this.log.push(entry);
    }
  }

  /** Takes the unused pass that ends first out of `inside`, if it ends by this time. */
  takeEnding(time: number): Pass | undefined {
    while (this.#ending.length > 0 && (this.#ending.peek() as Pass)[1] <= time) {
      const [place, until] = this.#ending.pop() as Pass;
      if (this.ends.get(place) === until && this.inside.delete(place)) return [place, until];
    }
    return undefined;
  }

  #join(buyer: string, number: number, address: string, tags: string[] = []): void {
    this.numbers.set(buyer, number);
    if (address) increment(this.addresses, address);
    for (const tag of tags) if (!this.tagged.get(tag)?.push(number)) this.tagged.set(tag, [number]);
  }

  #setPass(place: number, until: number, state: number): void {
    this.ends.set(place, until);
    this.log.push(['pass', place, until, state]);
    this.inside.delete(place);
    this.withdrawn.delete(place);
    if (state === WITHDRAWN) this.withdrawn.add(place);
    if (state !== RUNNING) return;
    this.inside.add(place);
    this.#ending.push([place, until]);
  }
}

const increment = (counts: Map<string, number>, key: string) => counts.set(key, (counts.get(key) ?? 0) + 1);
