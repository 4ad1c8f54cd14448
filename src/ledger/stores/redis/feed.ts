import type { FeedBatch, FeedQuery, SaleEvent } from '../../model/events.js';
import type { RecordedEvents } from '../../record/database/recorded-events.js';
import { eventOf } from './reading.js';
import type { ScriptResult, Scripts } from './scripts.js';

type FeedResult = ScriptResult & { events?: [id: string, fields: string[]][]; is_leased?: true };

/** `Store.feed` on Redis. `recorded` is set if the record is in a database. */
export async function readFeed(
  scripts: Scripts,
  recorded: RecordedEvents | undefined,
  sale: string,
  query: FeedQuery,
): Promise<FeedBatch> {
  const { sink, count, done } = query;
  // The webhook's lease has the key that gateways of the first release use.
  const lease = sink === 'webhook' ? 'feeder' : (`feeder:${sink}` as const);
  const run = (start?: number): Promise<FeedResult> =>
    scripts.run(sale, { op: 'feed', ...query, has_database: recorded && true, start }, lease);

  if (done) recorded?.saveCursor(sale, sink, done);
  let result = await run();
  if (result.code === 'not_found') result = await run(await recorded?.readCursor(sale, sink));

  const { status, is_leased: isLeased = false } = result;
  const cursor = status.frozen ? undefined : status.sent?.[sink];
  let events: SaleEvent[] = result.events?.map(([id, fields]) => eventOf(id, fields)) ?? [];
  if (recorded && cursor !== undefined && cursor < status.seq)
    events = await recorded.following(sale, { cursor, count, isLeased, status, inStream: events });
  return { status, events, isLeased };
}
