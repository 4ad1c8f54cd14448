import type { SaleEvent } from '../model/events.js';
import type { Change, Database } from '../record/database/tables.js';
import type { EventLog } from './source.js';

const PAGE_ROWS = 1000;
/** The database goes through this many rows for one claim's. That takes it some tens of milliseconds. */
const SEARCH_ROWS = 20_000;

const asEvent = ({ generation: _, seq, nonce, ...event }: Change): SaleEvent => ({ id: `${seq}-${nonce}`, ...event });

/** The events that the database has of a sale, which outlast both a loss of Redis and an archive. */
export async function databaseEvents({ sales, search }: Database, sale: string): Promise<EventLog> {
  const [row] = await sales.readRows([sale]);
  const end = (row?.head.seq ?? 0) + 1;
  const readFrom = (seq: number, limit: number) => sales.readChanges(sale, { after: seq - 1, before: end, limit });
  return {
    start: 1,
    end,
    pageSize: PAGE_ROWS,
    timeAt: async (seq) => (await readFrom(seq, 1))[0]?.at ?? Infinity,
    async read(seq, claimId) {
      if (claimId === undefined) {
        const changes = await readFrom(seq, PAGE_ROWS);
        return { events: changes.map(asEvent), next: (changes[PAGE_ROWS - 1]?.seq ?? end - 1) + 1 };
      }
      const next = Math.min(seq + SEARCH_ROWS, end);
      return {
        events: (await search.changesOfClaim(sale, claimId, { after: seq - 1, before: next })).map(asEvent),
        next,
      };
    },
  };
}
