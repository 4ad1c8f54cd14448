import { isDeepStrictEqual } from 'node:util';
import type { Clock } from 'sluice-gateway/sdk';
import TinyQueue from 'tinyqueue';
import { Book, type Entry } from './book.js';
import { RoomFile } from './file.js';
import {
  ADDRESS_FULL,
  BATCH,
  CAPACITY,
  type Join,
  type Mark,
  type News,
  type Pass,
  PRESENCE,
  type Report,
  ROOM_FULL,
  type Rules,
  SILENCE,
  type Store,
} from './model.js';

/** The line of a lone gateway. It takes the steps of room.lua, and a test holds the two together. */
export class EmbeddedStore implements Store {
  readonly #book: Book;
  readonly #file: RoomFile<Entry>;
  readonly #clock: Clock;
  /** Who is there is not kept in the file: they say so again within seconds. */
  readonly #seen = new Map<number, number>();
  readonly #present = new TinyQueue<number>();
  #now = 0;
  #credit = 0;
  #skips = 0;
  #skipFrom = 0;

  private constructor(book: Book, file: RoomFile<Entry>, clock: Clock) {
    this.#book = book;
    this.#file = file;
    this.#clock = clock;
  }

  static async open(path: string, clock: Clock): Promise<EmbeddedStore> {
    const book = new Book();
    let joined = 0;
    const file = await RoomFile.open<Entry>(path, (entry) => {
      book.apply(entry);
      if (entry[0] === 'join') joined = entry[2];
    });
    // A crash can come between a join and the mark that counts it.
    if (book.mark) book.mark.joined = Math.max(book.mark.joined, joined);
    return new EmbeddedStore(book, file, clock);
  }

  async exchange(report: Report): Promise<News> {
    const book = this.#book;
    // While the disk refuses, nothing more piles up in memory.
    this.#file.flush();
    const epoch = report.nonce.slice(0, 12);
    const mark = { ...(book.mark ?? { epoch, joined: 0, drawn: 0, seed: '', served: 0, admitted: 0 }) };
    const sameLine = report.known?.epoch === mark.epoch;
    const passes: Pass[] = [];

    this.#keepTime(mark, report);
    if (sameLine) {
      for (const pass of report.bought) this.#record(['bought', ...pass]);
      for (const place of report.seen) {
        const until = book.ends.get(place);
        if (until === undefined) this.#notePresent(place);
        else passes.push([place, until]);
      }
    }
    const numbers = report.joins.map((join) => this.#join(mark, report, join, sameLine));
    this.#admit(mark, report);
    if (!isDeepStrictEqual(mark, book.mark)) this.#record(['mark', mark]);
    this.#file.flush();

    const from = report.copy === mark.epoch && report.cursor <= book.passes.length ? report.cursor : 0;
    const unread = book.passes.slice(from, from + BATCH);
    const inside = book.inside(this.#now);
    return { mark, inside, copy: mark.epoch, cursor: from + unread.length, numbers, passes: [...passes, ...unread] };
  }

  close(): void {
    this.#file.close();
  }

  #record(entry: Entry): void {
    this.#book.apply(entry);
    this.#file.add(entry);
  }

  #keepTime(mark: Mark, { rate, skip_rate, starts_at, grace, nonce }: Report): void {
    const now = Math.max(this.#now, this.#clock.now());
    const elapsed = now - this.#now;
    if (elapsed > SILENCE && mark.joined > mark.served) this.#skipFrom = Math.max(this.#skipFrom, now + PRESENCE);
    this.#credit = Math.min(Math.max(1, rate), this.#credit + (elapsed * rate) / 1000);
    this.#skips = Math.min(skip_rate, this.#skips + (elapsed * skip_rate) / 1000);
    this.#now = now;
    if (mark.seed !== '' || now < starts_at) return;
    mark.seed = nonce.slice(12);
    mark.drawn = mark.joined;
    if (mark.joined > 0) this.#skipFrom = Math.max(this.#skipFrom, now + grace);
  }

  #notePresent(place: number): void {
    if (!this.#seen.has(place)) this.#present.push(place);
    this.#seen.set(place, this.#now);
  }

  #join(mark: Mark, rules: Rules, [buyer, address, spentNumber, spentPlace]: Join, sameLine: boolean): number {
    const { numbers, addresses, ends } = this.#book;
    const number = numbers.get(buyer);
    if (number && !(sameLine && number === spentNumber && (ends.get(spentPlace) ?? 0) <= this.#now)) return number;
    if (mark.joined >= CAPACITY) return ROOM_FULL;
    const counted = !number && rules.per_address > 0;
    if (counted && (addresses.get(address) ?? 0) >= rules.per_address) return ADDRESS_FULL;
    this.#record(['join', buyer, ++mark.joined, counted ? address : '']);
    if (mark.seed !== '' && mark.joined <= mark.served + rules.reach) this.#notePresent(mark.joined);
    return mark.joined;
  }

  /** Moves the mark over the absent, towards this place. Returns whether it got there. */
  #skipTo(mark: Mark, place: number): boolean {
    const gap = Math.max(0, place - 1 - mark.served);
    const step = this.#now >= this.#skipFrom ? Math.min(gap, Math.floor(this.#skips)) : 0;
    mark.served += step;
    this.#skips -= step;
    return step === gap;
  }

  #admit(mark: Mark, { allowed, pass }: Rules): void {
    const now = this.#now;
    for (let steps = 0; steps < BATCH; steps++) {
      if (mark.seed === '' || this.#book.inside(now) >= allowed || this.#credit < 1) return;
      const place = this.#present.peek();
      if (place === undefined) {
        this.#skipTo(mark, mark.joined + 1);
        return;
      }
      const here = now - (this.#seen.get(place) as number) <= PRESENCE;
      if (here && !this.#skipTo(mark, place)) return;
      this.#present.pop();
      this.#seen.delete(place);
      if (!here) continue;
      this.#record(['pass', place, now + pass]);
      mark.served = Math.max(mark.served, place);
      mark.admitted++;
      this.#credit--;
    }
  }
}
