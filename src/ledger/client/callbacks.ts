import { setTimeout as sleep } from 'node:timers/promises';
import { TaskScope } from '../../lib/task-scope.js';
import {
  type Callback,
  type Log,
  Refusal,
  type SettlementTarget,
  type ShopResult,
  STOCK_REFUSALS,
} from '../../sdk/index.js';
import type { ClaimSelector, Command, CommandResult } from '../model/commands.js';
import { uniqueId } from '../model/ids.js';
import type { PartialRefund, SettlementReport } from '../model/records.js';
import type { Outbox, Stored } from '../record/outbox.js';
import type { Intent } from '../record/pending.js';
import type { TakenOver } from '../record/takeover.js';
import { MAX_OWED } from './owed-commands.js';
import type { PartialRefunds } from './partial-refunds.js';
import { type SaleClient, SETTLE_MARGIN_MS } from './sale-client.js';
import type { FoundSales, SaleFinder } from './sale-finder.js';
import type { SyncContext } from './sale-sync.js';
import { report, selectorOf } from './settling.js';

/** How often a callback that is at the shop during an outage looks for its sales. */
const FIND_AGAIN_MS = 100;
/** The time that a worker which pins another's callback has to notice that the callback has ended. */
const TAKEOVER_MARGIN_MS = 2000;

type ExpectCommand = ClaimSelector & { op: 'expect'; attempt: string; at?: number; within: number };

/** Takes the shop's result for the callback, and returns each sale's result. */
export type EndCallback = (shopResult: ShopResult) => Promise<(CommandResult | undefined)[]>;

/**
 * Callbacks that count only if the shop accepts them. Each is recorded before it is forwarded, both in the store and as
 * pending work, so that a crash before the shop's answer ends in doubt even if one of the two is unavailable.
 */
export class Callbacks {
  readonly #outbox: Outbox<Intent>;
  readonly #log: Log;
  readonly #finder: SaleFinder;
  readonly #refunds: PartialRefunds;
  readonly #tasks: TaskScope;
  #diskFails = false;
  #interrupted: Stored<Intent>[] = [];

  constructor({ pending, log }: SyncContext, finder: SaleFinder, refunds: PartialRefunds) {
    this.#refunds = refunds;
    this.#finder = finder;
    this.#log = log;
    this.#outbox = pending.outbox('callback');
    this.#tasks = new TaskScope((err) => log.error({ err }, "cannot see to another gateway's callback"));
    this.#tasks.open();
  }

  /** Reads the callbacks that were in flight when an earlier run died. */
  async load(): Promise<void> {
    this.#interrupted = await this.#outbox.read();
  }

  /** Puts the claims of the interrupted callbacks in doubt. */
  async doubtInterrupted(): Promise<void> {
    for (const stored of this.#interrupted.splice(0)) await this.#giveUp(stored);
  }

  /**
   * Sees to a callback that another worker has forwarded, and resolves once its claims are pinned. That worker may be
   * alive and still hear the shop's answer, so the claims fall into doubt only if it has not by the deadline.
   */
  async takeOver(work: TakenOver<Intent>): Promise<void> {
    const { target, how, at, attempt, deadline } = work.value;
    const pinned = new Set<SaleClient>();
    const pinAll = async () => {
      const { clients } = how === 'confirm' ? await this.#finder.ofTarget(target) : { clients: [] };
      const within = Math.max(0, deadline - this.#finder.now()) + TAKEOVER_MARGIN_MS;
      const expect = { op: 'expect', ...selectorOf(target), attempt, at, within } as const;
      const pinning = clients.filter((client) => !pinned.has(client));
      for (const client of pinning) pinned.add(client);
      return Promise.all(pinning.map((client) => pin(client, expect, (command) => client.sync.call(command))));
    };
    const pins = await pinAll();
    this.#tasks.run(async (signal) => {
      for (;;) {
        const isOverdue = this.#finder.now() >= deadline;
        const isPending = await work.isStillPending();
        signal.throwIfAborted();
        if (isPending === false) break;
        if (isPending && isOverdue) {
          for (const { withdraw } of pins) withdraw?.();
          return this.#giveUp(work, [...pinned]);
        }
        // An outage may have hidden some of its sales.
        pins.push(...(await pinAll()));
      }
      await Promise.all(pins.map(({ undo }) => undo()));
      await work.remove();
    });
  }

  close(): Promise<void> {
    return this.#tasks.close();
  }

  /** For a callback whose answer nobody will hear. */
  async #giveUp({ value, remove }: Stored<Intent>, pinned: readonly SaleClient[] = []): Promise<void> {
    const clients = [...new Set([...pinned, ...(await this.#finder.ofTarget(value.target)).clients])];
    // The shop may have acted at any time up to the deadline.
    await this.#doubt(clients, { ...value, heard: value.deadline });
    const unexpect = { op: 'unexpect', ...selectorOf(value.target), attempt: value.attempt } as const;
    await Promise.all(clients.map(({ sync }) => sync.settle(unexpect)));
    await remove();
  }

  /** With `part`, it is a partial refund. */
  async begin({ target, how, at, timeout }: Callback, part?: PartialRefund): Promise<EndCallback | Refusal> {
    if (part && this.#refunds.isFull) return STOCK_REFUSALS.overloaded;
    const finder = this.#finder;
    const found = await finder.ofTarget(target);
    const [saleClients, named] = [found.clients, selectorOf(target)];
    const backlogs = [finder.lookup?.owed ?? 0, ...saleClients.map(({ sync }) => sync.owed)];
    if (backlogs.some((owed) => owed >= MAX_OWED)) return STOCK_REFUSALS.store_unavailable;
    if (!saleClients[0] && !finder.mayFindLater(target, found)) return found.doubt ?? (async () => []);
    // A store that is out of reach ends the wait. The callback then goes on, since the payment has been made.
    await Promise.all(saleClients.map((client) => client.becomesKnown()));

    const heard = Math.floor(saleClients[0]?.sync.view.now() ?? finder.now());
    const [attempt, within] = [uniqueId(), timeout + SETTLE_MARGIN_MS];
    const intent = { target, how, at, heard, attempt, deadline: heard + within };
    const expect = { op: 'expect', ...named, attempt, at, within } as const;
    const [stored, ...pins] = await Promise.all([
      this.#write(intent),
      ...(how === 'confirm' ? saleClients : []).map((saleClient) => pin(saleClient, expect)),
    ]);
    const unpin = () => Promise.all(pins.map(({ undo }) => undo()));
    if (!stored.isDurable && !pins.some(({ holds }) => holds)) {
      await Promise.all([unpin(), stored.remove()]);
      return STOCK_REFUSALS.store_unavailable;
    }

    let isAnswered = false;
    const laterPins = how === 'confirm' && found.doubt && this.#pinLater(target, found, expect, () => isAnswered);
    return async ({ result }) => {
      isAnswered = true;
      // The shop acted at some moment between the callback's arrival and its answer. To be safe, a payment counts as
      // of the answer, and anything that frees units as of the arrival.
      const what = { how, at, heard: how === 'confirm' ? undefined : heard };
      const apply = async () =>
        part ? (await this.#refunds.apply(target, part)).results : this.#report(saleClients, target, what);
      const results = result === 'success' ? await apply() : [];
      if (result === 'unknown') await this.#doubt(saleClients, { ...intent, ...what });
      if (laterPins) pins.push(...(await laterPins));
      // Claims are still pinned if the store has not taken the payment, or if a later cancellation has outdated it.
      const isOpen = (one: CommandResult | undefined) => !one || one.claims.some(({ callbacks }) => callbacks);
      if (laterPins || results.length === 0 || results.some(isOpen)) await unpin();
      else for (const { withdraw } of pins) withdraw?.();
      await stored.remove();
      return results;
    };
  }

  async #write(intent: Intent): Promise<Stored<Intent>> {
    const stored = await this.#outbox.add(intent, (cause) => {
      if (!this.#diskFails) this.#log.error({ cause }, 'cannot record callbacks in state_dir');
    });
    this.#diskFails = !stored.isDurable;
    return stored;
  }

  /** Tells the sales that were found when the callback came, and any that have the order by now. */
  async #report(known: readonly SaleClient[], target: SettlementTarget, what: SettlementReport) {
    const { clients } = await this.#finder.ofReport(target, what);
    return report([...new Set([...known, ...clients])], target, what, { durable: true });
  }

  /** Pins the claims in the sales that an outage has hidden, if it ends while the callback is at the shop. */
  async #pinLater(target: SettlementTarget, first: FoundSales, expect: ExpectCommand, isAnswered: () => boolean) {
    let found = first;
    while (found.doubt) {
      await sleep(FIND_AGAIN_MS, undefined, { ref: false });
      if (isAnswered()) return [];
      found = await this.#finder.ofTarget(target);
    }
    const hidden = found.clients.filter((client) => !first.clients.includes(client));
    // Like the settlements that are owed, these go ahead of the buyers who wait for the end of the outage.
    return Promise.all(hidden.map((client) => pin(client, expect, (command) => client.sync.call(command))));
  }

  /** Only a payment can be in doubt. Anything else would free units, which an unknown result must never do. */
  async #doubt(saleClients: readonly SaleClient[], { target, how, at, heard }: Intent): Promise<void> {
    if (how === 'confirm') {
      await this.#report(saleClients, target, { how: 'doubt', at, heard });
    } else {
      this.#log.error({ ...target, how }, 'the shop may have accepted a callback; if so, settle it with the admin API');
    }
  }
}

/** Keeps a callback's claims in one sale from expiring. During an outage, the pin is sent once the store is back. */
async function pin(
  saleClient: SaleClient,
  expect: ExpectCommand,
  send = (command: Command): Promise<CommandResult | Refusal | undefined> => saleClient.ask(command),
) {
  const { sync } = saleClient;
  const command = { ...expect, per_user: saleClient.conditions.per_user };
  const result = sync.view.outage ? undefined : ((await send(command)) ?? STOCK_REFUSALS.store_unavailable);
  const isAnswered = result !== undefined && !(result instanceof Refusal) && result.code === 'ok';
  const holds = isAnswered && result.claims.some(({ callbacks }) => callbacks?.[expect.attempt]);
  const withdraw = isAnswered ? undefined : sync.sendWhenBack(command);
  async function undo(): Promise<void> {
    const wasSentLater = withdraw?.();
    // A call without an answer may have run, and a recovery pins the callbacks that it finds recorded.
    const isUnreachable = sync.view.outage === STOCK_REFUSALS.store_unavailable;
    const mayBePinned = isAnswered ? holds : wasSentLater || result !== undefined || !isUnreachable;
    if (!mayBePinned) return;
    const { within: _within, at: _at, ...selector } = expect;
    await sync.settle({ ...selector, op: 'unexpect' });
  }
  return { holds, withdraw, undo };
}
