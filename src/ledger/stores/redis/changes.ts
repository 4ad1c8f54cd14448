import { within } from '../../../lib/deadline.js';
import { messageOf } from '../../../lib/errors.js';
import { markOfEvent, type SaleEvent } from '../../model/events.js';
import { DATABASE_GATEWAY, type EventMark, type SaleStatus } from '../../model/records.js';
import { CALL_TIMEOUT_MS } from '../../model/timing.js';
import { type ChangeBatch, type ChangeSource, SourceError } from '../../record/database/changes.js';
import type { Change } from '../../record/database/tables.js';
import type { ScriptInput, ScriptResult, Scripts } from './scripts.js';

const MAX_BATCH = { count: 1000, bytes: 4 * 2 ** 20 };

type ChangesResult = ScriptResult & { events?: SaleEvent[] };

function changeOf({ id, type, at, claim, stock, key, data }: SaleEvent, generation: number): Change {
  const { seq, nonce } = markOfEvent(id, generation);
  return { generation, seq, nonce, type, at, claim, stock, key, data };
}

/** The roster without the gateways whose record is in the database. */
export function withJournals(gateways: Record<string, string> = {}): Record<string, string> {
  const { [DATABASE_GATEWAY]: _, ...others } = gateways;
  return others;
}

/** A sale's stream of events in Redis, as the database reads it. */
export class RedisChanges implements ChangeSource {
  readonly #scripts: Scripts;

  constructor(scripts: Scripts) {
    this.#scripts = scripts;
  }

  async read(sale: string, after: EventMark): Promise<ChangeBatch> {
    const result: ChangesResult = await this.#run(sale, { op: 'changes', after, ...MAX_BATCH });
    const { code, status, requests, news, adjustments } = result;
    const changes = result.events?.map((event) => changeOf(event, status.generation)) ?? [];
    const gateways = withJournals(result.gateways);
    return { after, continues: code === 'ok', status, changes, gateways, requests, news, adjustments };
  }

  async freeze(sale: string, { generation }: Pick<SaleStatus, 'generation'>): Promise<void> {
    await this.#run(sale, { op: 'diverged', generation });
  }

  #run(sale: string, input: ScriptInput): Promise<ScriptResult> {
    return within(CALL_TIMEOUT_MS, this.#scripts.run(sale, input)).catch((error) => {
      throw new SourceError(`cannot read the events in Redis: ${messageOf(error)}`);
    });
  }
}
