import type { LiveLedger } from '../../../ledger/client/ledger.js';
import { DATABASE_GATEWAY } from '../../../ledger/model/records.js';
import { CALL_TIMEOUT_MS } from '../../../ledger/model/timing.js';
import { isRedis } from '../../../ledger/search/sources.js';
import { Coalescer } from '../../../lib/coalescer.js';
import { within } from '../../../lib/deadline.js';
import { MAX_GATEWAYS } from './report.js';

const FRESH_MS = 3000;
/** An older gateway joins every sale of its file as it starts, so a few sales are enough to find it. */
const MAX_SALES = 20;

/**
 * Finds the gateways of the first release, which send no report. Their one trace is their name on a sale's roster. Every
 * later version also acknowledges the roster, and tells the catalogue that it is live.
 */
export class OlderGateways {
  #names: readonly string[] = [];
  #readAt = -Infinity;
  readonly #gateway: { readonly ledger: LiveLedger };
  readonly #reads = new Coalescer(() => this.#read());

  constructor(gateway: { readonly ledger: LiveLedger }) {
    this.#gateway = gateway;
  }

  /** Their names. While Redis is unreachable, those that were last found. */
  async find(): Promise<readonly string[]> {
    if (performance.now() - this.#readAt > FRESH_MS) await this.#reads.join();
    return this.#names;
  }

  async #read(): Promise<void> {
    const { ledger } = this.#gateway;
    const { store, catalogue } = ledger.saleClients;
    if (!store || !isRedis(store)) return;
    const { scripts } = store;
    // Only a file's sale can have such a gateway. The file may be that gateway's alone.
    const filed = new Set([...ledger.inFile.map(({ name }) => name), ...catalogue.replica.unindexed]);
    const sales = [...filed].filter((name) => ledger.find(name)?.state !== 'ended').slice(0, MAX_SALES);
    const unacknowledged = async (sale: string) => {
      const namesIn = (key: 'gateways' | 'acks') => scripts.redis.hkeys(scripts.key(sale, key));
      const [roster, acknowledged] = await Promise.all([namesIn('gateways'), namesIn('acks')]);
      return roster.filter((name) => name !== DATABASE_GATEWAY && !acknowledged.includes(name));
    };
    const search = async () => {
      const names = new Set((await Promise.all(sales.map(unacknowledged))).flat());
      if (names.size > 0) for (const name of await store.catalogue.liveGateways(catalogue.now())) names.delete(name);
      return [...names].slice(0, MAX_GATEWAYS);
    };
    this.#names = await within(CALL_TIMEOUT_MS, search()).catch(() => this.#names);
    this.#readAt = performance.now();
  }
}
