import { peekLedgers, presentStock } from '../../ledger/catalogue/import/index.js';
import { restockingStep } from '../../ledger/catalogue/opening.js';
import type { LiveLedger } from '../../ledger/client/ledger.js';
import type { LiveSale } from '../../ledger/client/sale.js';
import { MAX_ALWAYS_ACTIVE } from '../../ledger/client/sale-activity.js';
import type { Command, CommandResult } from '../../ledger/model/commands.js';
import { NEVER_OPENED, type SaleStatus } from '../../ledger/model/records.js';
import type { Store } from '../../ledger/stores/store.js';
import { within } from '../../lib/deadline.js';
import { UNAVAILABLE } from '../problems.js';
import { entryOf, storeOf } from './access.js';

/** For one batch, in which the embedded ledger may have to read hundreds of sales from the disk. */
const PEEK_TIMEOUT_MS = 5000;
/** The catalogue may be busy with an import. */
const CATALOGUE_TIMEOUT_MS = 5000;

/** The store, with a `peek` that rejects with a problem. */
export const timedPeeks = (store: Store): Pick<Store, 'peek'> => ({
  peek: (names) => within(PEEK_TIMEOUT_MS, store.peek(names)).catch(() => Promise.reject(UNAVAILABLE)),
});

interface StepResult extends CommandResult {
  /** The sale as this worker knew it when it sent the step. */
  before: SaleStatus | undefined;
}

/** Runs a step of the sale. That opens it, makes it active, ends the holds that are due, and notices a loss. */
export async function runStep(ledger: LiveLedger, sale: LiveSale, command: Command): Promise<StepResult> {
  const { sync, view } = sale;
  if (command.op === 'restock' || command.op === 'adjust') await applyEdits(ledger, sale);
  else if (view.status && !view.outage && restockingStep(entryOf(ledger, sale), view.status)) await sync.refresh();
  // Otherwise a recovery could count as complete without the only journal that has the change.
  if (command.op !== 'status' && !(await sale.saleClient.becomesKnown())) throw UNAVAILABLE;
  const before = view.status;
  const result = await sync.call(command);
  if (!result) throw UNAVAILABLE;
  return { ...result, before };
}

/** An edit of `stock` that came first, on any gateway, must not be applied after a step that changes the stock. */
async function applyEdits({ saleClients: { catalogue } }: LiveLedger, { sync, view }: LiveSale): Promise<void> {
  await within(CATALOGUE_TIMEOUT_MS, catalogue.refresh()).catch(() => Promise.reject(UNAVAILABLE));
  if (!catalogue.reachable) throw UNAVAILABLE;
  await sync.use();
  await sync.refresh();
  if (!view.reachable) throw UNAVAILABLE;
}

const askStatus = async (ledger: LiveLedger, sale: LiveSale) => (await runStep(ledger, sale, { op: 'status' })).status;

/** One sale's status. A sale from the API that nobody has used is left without a ledger. */
export async function statusOf(ledger: LiveLedger, sale: LiveSale): Promise<SaleStatus> {
  const { source, removed } = entryOf(ledger, sale);
  const asks = (source === 'file' && !removed) || ledger.saleClients.activity.hasLedger(sale.view);
  return asks ? askStatus(ledger, sale) : ((await peekStatuses(ledger, [sale])).get(sale) as SaleStatus);
}

/** The statuses for a list, in its order. Only the sales of a short catalogue or a short file are asked one by one. */
export async function statusesOf(ledger: LiveLedger, sales: readonly LiveSale[]): Promise<SaleStatus[]> {
  const few = new Set([ledger.sales, ledger.inFile].find(({ length }) => length <= MAX_ALWAYS_ACTIVE));
  const peeked = await peekStatuses(
    ledger,
    sales.filter((sale) => !few.has(sale)),
  );
  return Promise.all(sales.map((sale) => peeked.get(sale) ?? askStatus(ledger, sale)));
}

/** Reads the stored records, which neither opens a sale nor makes it active. */
async function peekStatuses(ledger: LiveLedger, sales: readonly LiveSale[]): Promise<Map<LiveSale, SaleStatus>> {
  if (sales.length === 0) return new Map();
  const names = sales.map(({ name }) => name);
  const opened = new Set(names.filter((name) => ledger.saleClients.catalogue.isOpened(name)));
  const records = await peekLedgers(timedPeeks(storeOf(ledger)), names);

  function statusFor(sale: LiveSale): SaleStatus {
    const [record, now] = [records.get(sale.name), sale.now()];
    if (record) return { ...record, stock: presentStock(entryOf(ledger, sale), record), now };
    // The store has lost it, so its next use will freeze it.
    if (opened.has(sale.name)) return { ...NEVER_OPENED, frozen: 'lost', now };
    return { ...(sale.view.figures ?? NEVER_OPENED), now };
  }
  return new Map(sales.map((sale) => [sale, statusFor(sale)]));
}
