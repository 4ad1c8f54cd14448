import type { Log } from '../../sdk/index.js';
import type { Command } from '../model/commands.js';
import type { Outbox, Stored } from '../record/outbox.js';

/** Past this, new callbacks are refused. What the shop has already accepted is always kept. */
export const MAX_OWED = 100_000;
const FLUSH_BATCH_SIZE = 100;

/** One worker's commands for one sale that the store has yet to accept, oldest first. They outlive the worker. */
export class OwedCommands {
  readonly #sale: string;
  readonly #log: Log;
  readonly #outbox: Outbox<Command>;
  /** Maps each command to its record, or to undefined if it is only in memory. */
  readonly #commands = new Map<Command, Promise<Stored<Command> | undefined>>();
  /** The commands that have been sent at least once. */
  readonly #sent = new WeakSet<Command>();

  constructor(sale: string, outbox: Outbox<Command>, log: Log) {
    this.#sale = sale;
    this.#log = log;
    this.#outbox = outbox;
  }

  get size(): number {
    return this.#commands.size;
  }

  /** Queues the commands that earlier runs left unsent. */
  async load(): Promise<void> {
    for (const stored of await this.#outbox.read()) this.takeOver(stored);
  }

  takeOver(stored: Stored<Command>): void {
    this.#commands.set(stored.value, Promise.resolve(stored));
  }

  /** Resolves when the command is recorded, or that has failed and been logged. */
  async add(command: Command): Promise<void> {
    const writing = this.#outbox.add(command, (cause) => {
      const facts = { sale: this.#sale, ...command, answer: undefined, cause };
      this.#log.error(
        facts,
        'cannot write a pending settlement; it is lost if the gateway stops before the store is back',
      );
    });
    this.#commands.set(command, writing);
    await writing;
  }

  /** For a command that need not survive a restart. The returned function withdraws it, and says if it was sent. */
  addInMemory(command: Command): () => boolean {
    this.#commands.set(command, Promise.resolve(undefined));
    return () => {
      this.#commands.delete(command);
      return this.#sent.has(command);
    };
  }

  /** Sends the commands in order, until none is left or `send` returns false. */
  async flush(send: (command: Command) => Promise<boolean>): Promise<void> {
    const commands = [...this.#commands.keys()];
    for (let from = 0; from < commands.length; from += FLUSH_BATCH_SIZE) {
      const sending = commands.slice(from, from + FLUSH_BATCH_SIZE).map(async (command) => {
        const writing = this.#commands.get(command);
        this.#sent.add(command);
        if (writing && !(await send(command))) return false;
        await (await writing)?.remove();
        this.#commands.delete(command);
        return true;
      });
      if ((await Promise.all(sending)).includes(false)) return;
    }
    if (commands.length > 0) await this.flush(send);
  }
}
