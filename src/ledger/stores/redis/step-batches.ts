import type { Command, CommandResult } from '../../model/commands.js';
import type { StepReply } from './recorded-steps.js';

/** A script blocks Redis while it runs. */
const MAX_BATCH_SIZE = 100;

/** Gathers steps of one kind for each sale, so that they share a script call, a write to the record and a message. */
export class StepBatches<Step extends Command> {
  readonly #send: (sale: string, batch: Step[]) => Promise<StepReply>;
  readonly #defer: (send: () => void) => void;
  readonly #open = new Map<string, { batch: Step[]; reply: Promise<StepReply> }>();

  /** A batch takes steps until `defer` calls back. */
  constructor(send: (sale: string, batch: Step[]) => Promise<StepReply>, defer: (send: () => void) => void) {
    this.#send = send;
    this.#defer = defer;
  }

  async apply(sale: string, step: Step): Promise<CommandResult> {
    const known = this.#open.get(sale);
    const { batch, reply } = known && known.batch.length < MAX_BATCH_SIZE ? known : this.#begin(sale);
    const index = batch.push(step) - 1;
    const { code, status, results, is_record_down } = await reply;
    const own = results?.[index];
    return { code: own?.code ?? code, status, claims: own?.claims ?? [], is_record_down };
  }

  #begin(sale: string) {
    const batch: Step[] = [];
    const send = () => {
      this.#open.delete(sale);
      return this.#send(sale, batch);
    };
    const pending = { batch, reply: new Promise<StepReply>((resolve) => this.#defer(() => resolve(send()))) };
    this.#open.set(sale, pending);
    return pending;
  }
}
