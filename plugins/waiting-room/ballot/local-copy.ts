import { isDeepStrictEqual } from 'node:util';
import { causeOf, type Host, throttleLog } from 'sluice-gateway/sdk';
import { RoomFile } from '../store/file.js';
import type { LineUpdate, RoomStore } from '../store/model.js';
import type { LineView } from '../sync/line-view.js';

/**
 * Keeps what Redis says of a ballot in a file too, since entries matter for days. Every worker begins with the file's
 * contents in its view, from which a Redis that has lost them is restored. The lead worker writes the file.
 */
export async function withLocalCopy(store: RoomStore, path: string, view: LineView, host: Host): Promise<RoomStore> {
  const file = await RoomFile.open<LineUpdate>(path, (update) => view.apply(update));
  if (!host.fleet.lead) return store;
  const complain = throttleLog((facts) => host.log.error(facts, "the ballot's local copy cannot be written"));
  return {
    async exchange(report) {
      const result = await store.exchange(report);
      const { mark, copy, cursor, changes } = result;
      const isNews = cursor !== report.cursor || copy !== report.copy || !isDeepStrictEqual(mark, report.known);
      if (isNews) file.add({ mark, copy, cursor, changes });
      try {
        file.flush();
      } catch (error) {
        complain({ path, cause: causeOf(error) });
      }
      return result;
    },
    close() {
      store.close();
      file.close();
    },
  };
}
