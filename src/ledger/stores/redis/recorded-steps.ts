import { within } from '../../../lib/deadline.js';
import { messageOf, OperatorError } from '../../../lib/errors.js';
import { compareMarks, isTaken } from '../../model/records.js';
import { CALL_TIMEOUT_MS } from '../../model/timing.js';
import type { DatabaseRecord } from '../../record/database/record.js';
import type { ScriptCommand, ScriptResult } from './scripts.js';

export type StepReply = Omit<ScriptResult, 'gateways'>;
type SendStep = (command: ScriptCommand) => Promise<StepReply>;

/** Whoever asks for one of these is told of a failure, and nothing sends it again. */
const BY_OPERATORS: ReadonlySet<string> = new Set(['pause', 'restock', 'adjust', 'archive', 'purge']);

/** The steps after which a request goes to the shop. Their caller undoes them if they reject. */
const grants = (command: ScriptCommand) =>
  command.op === 'cart'
    ? 'batch' in command || command.attempt !== undefined
    : ['claim', 'pay', 'take'].includes(command.op);

/** Whether anything is done or left undone because of the reply, that a stale Redis could have got wrong. */
function isReliedOn(command: ScriptCommand, reply: StepReply): boolean {
  switch (command.op) {
    case 'claim':
    case 'cart':
    case 'take':
      return (reply.results ?? [reply]).some(({ code, claims }) => code === 'ok' && claims.length > 0);
    // A buyer who waits for a queued order asks by id, again and again. Only the news that it has no units is final.
    case 'find':
      return !('id' in command && command.id !== undefined) || !reply.found?.some(({ state }) => isTaken(state));
    // It is only shown to buyers.
    case 'buyers':
      return false;
    default:
      return true;
  }
}

/** Runs steps on Redis, and lets a reply count only once the database has all that it rests on. */
export class RecordedSteps {
  readonly #record: DatabaseRecord;
  /** A gateway's polls do not wait for the database. A command's do, since it asks only once. */
  readonly #sells: boolean;

  constructor(record: DatabaseRecord, sells: boolean) {
    this.#record = record;
    this.#sells = sells;
  }

  async run(sale: string, command: ScriptCommand, call: SendStep): Promise<StepReply> {
    const record = this.#record;
    // The caller's own limit leaves time for the commit, which a Redis that hangs must not get.
    const send: SendStep = this.#sells ? (step) => within(CALL_TIMEOUT_MS, call(step)) : call;
    const reply = grants(command) && record.isDown(sale) ? await putOff(send) : await this.#run(sale, command, send);
    if (record.isDown(sale)) reply.is_record_down = true;
    return reply;
  }

  async #run(sale: string, command: ScriptCommand, send: SendStep): Promise<StepReply> {
    const record = this.#record;
    const reply = await send(command);
    const { op } = command;
    const isPoll = op === 'status' || op === 'open';
    if (reply.status.frozen || !isReliedOn(command, reply)) return reply;
    if (isPoll && this.#sells && (op === 'status' || record.isDown(sale))) {
      if (reply.status.seq > 0) record.follow(sale, reply.status);
      return reply;
    }
    try {
      if (record.isDown(sale)) throw new Error('the database is unavailable');
      const confirmed = await this.#confirm(sale, reply, () => send(command));
      if (confirmed) return confirmed;
    } catch (error) {
      if (grants(command)) throw error;
      if (isPoll) return reply;
      if (!BY_OPERATORS.has(op) && this.#sells) return { code: 'try_again', status: reply.status, claims: [] };
      throw new OperatorError(`Redis has the change of ${sale}, but could lose it: ${messageOf(error)}`);
    }
    // Redis may have been recovered with the step in it, if journals were merged.
    if (grants(command)) throw new Error('Redis has lost events that the database has');
    return isPoll ? send({ op: 'status' }) : putOff(send);
  }

  /** Undefined if the reply came from a history that the database does not take. */
  async #confirm(sale: string, first: StepReply, again: () => Promise<StepReply>): Promise<StepReply | undefined> {
    const record = this.#record;
    let reply = first;
    // Without an event of its own, a reply may come from a Redis that is merely behind. Asked again, with the
    // database's last event among those that it must have, that Redis freezes.
    if (!first.has_events && compareMarks(await record.readHead(sale), first.status) > 0) reply = await again();
    if (reply.status.frozen || reply.status.seq === 0) return reply;
    return (await record.commit(sale, reply.status)) ? reply : undefined;
  }
}

async function putOff(send: SendStep): Promise<StepReply> {
  const { code, status } = await send({ op: 'status' });
  return { code: code === 'ok' ? 'try_again' : code, status, claims: [] };
}
