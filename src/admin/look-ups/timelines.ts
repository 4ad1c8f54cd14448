import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { CALL_TIMEOUT_MS } from '../../ledger/model/timing.js';
import { eventLogOf } from '../../ledger/search/sources.js';
import { FLOWS, type Timeline, TimelineBuilder } from '../../ledger/search/timeline.js';
import { Coalescer } from '../../lib/coalescer.js';
import { within } from '../../lib/deadline.js';
import { UNAVAILABLE } from '../problems.js';
import { saleNamed, storeOf } from '../sales/access.js';
import type { SaleSources } from '../sales/editor.js';
import { isoTime } from '../schemas.js';
import { type AnswerGap, gapOf, gapSchema } from './gaps.js';

/** One request reads events for this long, and leaves the rest to the next. */
const READ_MS = 1000;
const MAX_SALES = 8;
const MAX_CLAIMS = 100_000;
const IDLE_MS = 600_000;

const flowsSchema = Object.fromEntries(FLOWS.map((flow) => [flow, z.int()]));

export const timelineSchema = z.object({
  sale: z.string(),
  from: isoTime.nullable().describe('The time of the oldest event that the sale still has'),
  changes: z.array(z.object({ at: isoTime, type: z.string(), stock: z.int(), automatic: z.boolean() })),
  period_seconds: z.int(),
  periods: z.array(z.object({ at: isoTime, ...flowsSchema })).describe('Units; idle periods are left out'),
  complete: z.boolean(),
  gaps: z.array(gapSchema),
});

interface TimelineReading {
  timeline: Timeline;
  isAtEnd: boolean;
}

const iso = (time: number) => new Date(time).toISOString();

function gapsOf(sale: string, { timeline, isAtEnd }: TimelineReading): AnswerGap[] {
  const { lacks_events, has_levels, changes_left_out } = timeline;
  const gap = (reason: AnswerGap['reason'], detail?: string) => gapOf('timeline', reason, [sale], detail);
  return [
    !isAtEnd && gap('out_of_time', 'The later events have yet to be read. Ask again.'),
    lacks_events && gap('events_missing'),
    !lacks_events && !has_levels && gap('too_many', 'The sale has too many claims to tell when its units ran out.'),
    changes_left_out > 0 && gap('too_many', `${changes_left_out} changes from the middle are left out.`),
  ].filter((gap) => gap !== false);
}

/** The timelines of the sales that were last asked for. A page that keeps asking costs only the new events. */
export class Timelines {
  readonly #gateway: SaleSources;
  /** By sale and generation, since a recovery or an archive rewrites the events. */
  readonly #readers = new LRUCache<string, Coalescer<TimelineReading>>({
    ...{ max: MAX_SALES, ttl: IDLE_MS, ttlAutopurge: true, updateAgeOnGet: true },
  });

  constructor(gateway: SaleSources) {
    this.#gateway = gateway;
  }

  async describe(sale: string): Promise<z.output<typeof timelineSchema>> {
    saleNamed(this.#gateway.ledger, sale);
    const store = storeOf(this.#gateway.ledger);
    const [record] = await within(CALL_TIMEOUT_MS, store.peek([sale])).catch(() => Promise.reject(UNAVAILABLE));
    const isPurged = record?.archived === 'purged';
    const isLost = record ? record.frozen : this.#gateway.ledger.saleClients.catalogue.replica.opened.has(sale);
    // A frozen sale's events may yet be replaced, so they are read afresh each time.
    const reader = isLost ? this.#newReader(sale) : this.#readerOf(sale, `${sale} ${record?.generation} ${isPurged}`);
    const reading = await within(READ_MS * 2 + CALL_TIMEOUT_MS, reader.run()).catch(() => Promise.reject(UNAVAILABLE));

    const { from, changes, period_ms, periods } = reading.timeline;
    const gaps = isPurged && !store.database ? [gapOf('timeline', 'archived', [sale])] : gapsOf(sale, reading);
    if (isLost) gaps.push(gapOf('timeline', 'sale_frozen', [sale]));
    return {
      ...{ sale, from: from === undefined ? null : iso(from) },
      changes: changes.map(({ at, automatic, ...change }) => ({
        at: iso(at),
        ...change,
        automatic: automatic === true,
      })),
      period_seconds: period_ms / 1000,
      periods: periods.map(({ at, ...flows }) => ({ at: iso(at), ...flows })),
      ...{ complete: gaps.length === 0, gaps },
    };
  }

  #readerOf(sale: string, key: string): Coalescer<TimelineReading> {
    const reader = this.#readers.get(key) ?? this.#newReader(sale);
    this.#readers.set(key, reader);
    return reader;
  }

  #newReader(sale: string): Coalescer<TimelineReading> {
    const builder = new TimelineBuilder(MAX_CLAIMS);
    return new Coalescer(async () => {
      const { ledger, storeAddress } = this.#gateway;
      const log = await eventLogOf(storeOf(ledger), storeAddress.stateDir, sale);
      const isAtEnd = await builder.read(log, AbortSignal.timeout(READ_MS));
      return { timeline: builder.timeline, isAtEnd };
    });
  }
}
