import type { Command, CommandResult } from '../../model/commands.js';
import type { StepReply } from './recorded-steps.js';
import type { ScriptCommand } from './scripts.js';

/** A script blocks Redis while it runs. */
const MAX_BATCH_SIZE = 100;

/** A batch goes on gathering while the one before it is under way, but for no longer than this. */
const MAX_WAIT_MS = 5;

/** These take units. Each kind has a queue of its own, and a later step of another kind may overtake it. */
const GRANTS: ReadonlySet<Command['op']> = new Set(['claim', 'pay', 'cart']);

/** These share one queue, since their order can matter. */
const SETTLEMENTS: ReadonlySet<Command['op']> = new Set(['ordered', 'settle', 'renew', 'doubt', 'undo', 'unpay']);

type SendCommand = (command: ScriptCommand) => Promise<StepReply>;

interface OpenBatch {
  readonly op: Command['op'];
  readonly steps: Command[];
  readonly reply: Promise<StepReply>;
  resolve(reply: Promise<StepReply>): void;
}

function queueFor(step: Command): string | undefined {
  // A queued order's answer has a key of its own, which a script must be given. Without `attempt`, a cart takes no units.
  if ((step.op === 'ordered' && step.answer !== undefined) || (step.op === 'cart' && !step.attempt)) return undefined;
  if (GRANTS.has(step.op)) return step.op;
  return SETTLEMENTS.has(step.op) ? 'settlements' : undefined;
}

/** Gathers steps of one kind for each sale, so that they share a script call, a write to the record and a message. */
export class StepBatches {
  readonly #send: (sale: string, command: ScriptCommand) => Promise<StepReply>;
  /** Only sales with a batch that is open or under way are here. */
  readonly #sales = new Map<string, Map<string, BatchQueue>>();

  constructor(send: (sale: string, command: ScriptCommand) => Promise<StepReply>) {
    this.#send = send;
  }

  apply(sale: string, step: Command): Promise<CommandResult> {
    const name = queueFor(step);
    // A step that undoes a grant must not overtake it.
    if (!name || step.op === 'undo' || step.op === 'unpay') {
      for (const [other, queue] of this.#sales.get(sale) ?? []) if (other !== name) queue.send();
    }
    if (!name) return this.#send(sale, step);
    return (this.#sales.get(sale)?.get(name) ?? this.#addQueue(sale, name)).add(step);
  }

  #addQueue(sale: string, name: string): BatchQueue {
    const queues = this.#sales.get(sale) ?? new Map<string, BatchQueue>();
    const onIdle = () => {
      queues.delete(name);
      if (queues.size === 0) this.#sales.delete(sale);
    };
    const queue = new BatchQueue((command) => this.#send(sale, command), onIdle);
    this.#sales.set(sale, queues.set(name, queue));
    return queue;
  }
}

/** Sends steps in order. A lone step leaves at the end of the event loop's turn, and batches grow with the load. */
class BatchQueue {
  readonly #send: SendCommand;
  readonly #onIdle: () => void;
  #open: OpenBatch | undefined;
  #underWay = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(send: SendCommand, onIdle: () => void) {
    this.#send = send;
    this.#onIdle = onIdle;
  }

  add(step: Command): Promise<CommandResult> {
    if (this.#open && (this.#open.op !== step.op || this.#open.steps.length >= MAX_BATCH_SIZE)) this.send();
    const { steps, reply } = this.#open ?? this.#begin(step.op);
    const index = steps.push(step) - 1;
    return reply.then(({ code, status, results, is_record_down }) => {
      const own = results?.[index];
      return { code: own?.code ?? code, status, claims: own?.claims ?? [], is_record_down };
    });
  }

  /** Sends the open batch now, if there is one. */
  readonly send = (): void => {
    if (!this.#open) return;
    const { op, steps, resolve } = this.#open;
    clearTimeout(this.#timer);
    this.#open = undefined;
    this.#underWay++;
    const reply = this.#send({ op, batch: steps });
    resolve(reply);
    reply.then(this.#onReply, this.#onReply);
  };

  #begin(op: Command['op']): OpenBatch {
    let resolve!: OpenBatch['resolve'];
    const reply = new Promise<StepReply>((settle) => {
      resolve = settle;
    });
    if (this.#underWay === 0) setImmediate(this.send);
    else this.#timer = setTimeout(this.send, MAX_WAIT_MS);
    this.#open = { op, steps: [], reply, resolve };
    return this.#open;
  }

  readonly #onReply = (): void => {
    if (--this.#underWay > 0) return;
    if (this.#open) setImmediate(this.send);
    else this.#onIdle();
  };
}
