import { isDeepStrictEqual } from 'node:util';
import type { Clock } from 'sluice-gateway/sdk';
import { RoomFile } from '../file.js';
import {
  ANNOUNCER_LEASE_MS,
  BATCH_SIZE,
  type LineChange,
  type RoomStore,
  type SyncRequest,
  type SyncResult,
} from '../model.js';
import { PassGiver } from './admission.js';
import { StoredLine } from './line.js';
import { evict, join, move, takeBans } from './numbers.js';
import { drop, expirePasses, followStock, takePolls, takePurchases } from './passes.js';
import { RoomData, type RoomEntry } from './room-data.js';

/** The line of a gateway without Redis. It must match the Lua script step for step, which a test checks. */
export class EmbeddedRoomStore implements RoomStore {
  readonly #data: RoomData;
  readonly #file: RoomFile<RoomEntry>;
  readonly #clock: Clock;
  #line: StoredLine | undefined;
  #lease = { announcer: '', until: 0 };

  private constructor(data: RoomData, file: RoomFile<RoomEntry>, clock: Clock) {
    this.#data = data;
    this.#file = file;
    this.#clock = clock;
  }

  static async open(path: string, clock: Clock): Promise<EmbeddedRoomStore> {
    const data = new RoomData();
    return new EmbeddedRoomStore(data, await RoomFile.open<RoomEntry>(path, (entry) => data.apply(entry)), clock);
  }

  async exchange(report: SyncRequest): Promise<SyncResult> {
    const data = this.#data;
    // Throws while the disk refuses writes, so that no more entries pile up in memory.
    this.#file.flush();
    this.#line ??= new StoredLine(data, this.#file, report.nonce.slice(0, 12));
    const line = this.#line;
    const { epoch } = line.head;
    line.addLanes(report);
    line.keepTime(this.#clock.now(), report);

    let passes: LineChange[] = [];
    if (report.known?.epoch === epoch) {
      this.#takeDraw(line, report);
      takePurchases(line, report);
      passes = takePolls(line, report);
      for (const eviction of report.evictions) evict(line, ...eviction);
      for (const place of report.dropped) drop(line, place);
    }
    for (const pair of report.moves) move(line, ...pair);
    const numbers = report.joins.map((asked) => join(line, report, asked));
    const found = report.lookups.map((buyer) => data.numbers.get(buyer) ?? 0);
    const bansDone = takeBans(line, report);
    expirePasses(line, report);
    followStock(line, report);
    new PassGiver(line, report).admit();
    const unannounced = this.#unannounced(line, report);

    const { mark } = line;
    if (!isDeepStrictEqual(mark, data.mark)) line.record(['mark', mark]);
    this.#file.flush();

    const from = report.copy === epoch && report.cursor <= data.log.length ? report.cursor : 0;
    const unread = data.log.slice(from, from + BATCH_SIZE);
    return {
      ...{ mark, copy: epoch, cursor: from + unread.length, changes: [...passes, ...unread], inside: data.inside.size },
      ...{ numbers, found, bansDone, unannounced, unannouncedEnd: data.announced + unannounced.length },
    };
  }

  close(): void {
    this.#file.close();
  }

  #takeDraw(line: StoredLine, { ballot, copy, cursor }: SyncRequest): void {
    const { head, data } = line;
    if (!ballot?.draw || !head.closed || head.seed !== '' || copy !== head.epoch || cursor !== data.log.length) return;
    head.seed = ballot.draw.seed;
    line.record(['announced', cursor]);
    line.record(['drawn']);
    for (const place of ballot.draw.dropped) drop(line, place);
  }

  #unannounced(line: StoredLine, { ballot, copy }: SyncRequest): LineChange[] {
    const { head, data, now } = line;
    if (!ballot?.announcer || head.seed === '') return [];
    if (copy === head.epoch && ballot.announced > data.announced) line.record(['announced', ballot.announced]);
    if (this.#lease.announcer !== ballot.announcer && now < this.#lease.until) return [];
    this.#lease = { announcer: ballot.announcer, until: now + ANNOUNCER_LEASE_MS };
    return data.log.slice(data.announced, data.announced + BATCH_SIZE);
  }
}
