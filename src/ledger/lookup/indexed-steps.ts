import { type Command, type CommandResult, isPutOff, type ResultCode } from '../model/commands.js';
import { orderKey } from '../model/records.js';
import { CALL_TIMEOUT_MS } from '../model/timing.js';
import { Campaigns, canTakeUnits } from './campaigns.js';
import type { Apply, LookupContext } from './context.js';
import { settlementsOf } from './relink.js';
import { buyerKey, orderLinkKey } from './sale-index.js';

/** The buyer who may have no claim in the sale before the step, and one after it. */
function newBuyerOf(command: Command): string | undefined {
  if (command.op === 'move') return command.to;
  return command.op === 'claim' || (command.op === 'cart' && command.attempt) ? command.buyer : undefined;
}

/** The result of a step that was not run. */
async function notRun(sale: string, why: ResultCode, apply: Apply): Promise<CommandResult> {
  const { code, status } = await apply(sale, { op: 'status' });
  return { code: code === 'ok' ? why : code, status, claims: [] };
}

/** Runs a sale's steps, and first does what each needs: a link in the index, or a campaign's count. */
export class IndexedSteps {
  readonly #context: LookupContext;
  readonly #campaigns: Campaigns;

  constructor(context: LookupContext) {
    this.#context = context;
    this.#campaigns = new Campaigns({ ...context, recorded: context.store.database?.sales });
  }

  /** As `Store.apply`. */
  apply(sale: string, command: Command): Promise<CommandResult> {
    const { store } = this.#context;
    if (!canTakeUnits(command)) return store.apply(sale, command);
    const giveUpAt = performance.now() + CALL_TIMEOUT_MS;
    // By then the caller has given up, and may have sent the step that undoes this one.
    const running = this.#run(sale, command, (sale, command) =>
      performance.now() < giveUpAt ? store.apply(sale, command) : Promise.reject(new Error('the index was too slow')),
    );
    return this.#context.marks ? running.then((result) => this.#withMark(sale, command, result)) : running;
  }

  /** A step that needs a link counts only once a loss of that link would be noticed. A refused buyer needs none. */
  async #withMark(sale: string, command: Command, result: CommandResult): Promise<CommandResult> {
    const { marks, directory } = this.#context;
    const isLinked = newBuyerOf(command) !== undefined || (command.op === 'ordered' && command.order !== undefined);
    const needsMark = isLinked && result.claims.length > 0 && !isPutOff(result) && directory.isIndexed(sale);
    if (!needsMark || (await marks?.save())) return result;
    // After a rejection, the caller undoes a claim, and sends any other step again.
    throw new Error("the database did not take the index's mark");
  }

  async #run(sale: string, command: Command, apply: Apply): Promise<CommandResult> {
    const { directory, index } = this.#context;
    if (command.op === 'ordered' && command.order !== undefined && directory.isIndexed(sale)) {
      const untaken = await this.#linkOrder(sale, orderKey(command.order), command.per_user, apply);
      if (untaken) return untaken;
    }
    const campaign = directory.entryOf(sale)?.definition.campaign;
    // A campaign's lease links the buyer too.
    if (campaign !== undefined && canTakeUnits(command)) return this.#campaigns.run(campaign, sale, command, apply);
    const buyer = newBuyerOf(command);
    if (buyer === undefined) return apply(sale, command);
    const link = await index.run({ op: 'link', key: buyerKey(buyer), sale, is_optional: true }).catch(() => undefined);
    return link?.code === 'ok' ? apply(sale, command) : notRun(sale, link ? 'overloaded' : 'try_again', apply);
  }

  /** Hands the sale the reports that came before the order's id. Returns a result only if that failed. */
  async #linkOrder(sale: string, order: string, perUser: number, apply: Apply): Promise<CommandResult | undefined> {
    const link = await this.#context.index.run({ op: 'link', key: orderLinkKey(order), sale }).catch(() => undefined);
    if (!link) return notRun(sale, 'try_again', apply);
    const { reports = [] } = link;
    // A sale that knows the order has had them.
    if (reports.length === 0 || (await apply(sale, { op: 'find', order })).found) return undefined;
    for (const settlement of settlementsOf(order, reports, perUser)) {
      const result = await this.#run(sale, settlement, apply);
      if (isPutOff(result)) return result;
    }
    return undefined;
  }
}
