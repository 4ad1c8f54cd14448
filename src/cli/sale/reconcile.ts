import { statesOf } from '../../admin/audit/changes.js';
import { COLUMN_ROLES, type NamedColumns } from '../../ledger/reconcile/columns.js';
import { MAX_ORDERS_BYTES, readOrders } from '../../ledger/reconcile/read-orders.js';
import { reconcile as compareAndSettle, type Reconciliation } from '../../ledger/reconcile/reconcile.js';
import { type NamedStatuses, OUTCOMES } from '../../ledger/reconcile/statuses.js';
import { counted } from '../words.js';
import { NAME_ARGUMENT } from './arguments.js';
import { saleCommand } from './command.js';
import { isArchived } from './context.js';
import { readInputFile } from './input-file.js';
import { problemLines } from './problem-lines.js';
import { table } from './table.js';

type ColumnFlags = { [Role in keyof NamedColumns as `${Role}Column`]: string };
type ReconcileFlags = ColumnFlags & NamedStatuses & { apply?: true; complete?: true };

const COLUMN_CONTENTS: Required<NamedColumns> = {
  order: "the order's id",
  status: "the order's status",
  claim: 'the header Sluice-Claim',
  sku: "a line's product, as the sale's sku names it",
  quantity: "a line's quantity",
};

const SETTLED = { confirm: 'confirmed', release: 'released', refund: 'refunded' };

function describe(name: string, orders: number, { differences, matched }: Reconciliation): string {
  const rows = differences.map(({ kind, claim, order, line, detail, settlement, settled }) => ({
    difference: kind,
    claim: claim ?? '-',
    // An id is a stranger's text, and must not steer the terminal.
    order: order?.replace(/\p{Cc}/gu, '?') ?? '-',
    line: String(line ?? '-'),
    detail: settlement ? `${detail}: ${settled ? SETTLED[settlement] : `--apply will ${settlement} it`}` : detail,
  }));
  const settled = differences.filter(({ settled }) => settled).length;
  const decided = differences.filter(({ settlement }) => settlement).length;
  const verdict = [
    `${name}: ${counted(matched, 'claim')} found in the file's ${counted(orders, 'order')}`,
    counted(differences.length, 'difference'),
    ...(decided > 0 ? [settled > 0 ? `settled ${counted(settled, 'doubt')}` : `--apply settles ${decided}`] : []),
  ].join('; ');
  return rows.length > 0
    ? `${table(rows, ['difference', 'claim', 'order', 'line', 'detail'])}\n${verdict}.`
    : `${verdict}.`;
}

export const reconcile = saleCommand(
  'reconcile',
  "compare the claims with the shop's export of orders; exit 1 if a difference remains",
  async (context, name: string, file: string, flags: ReconcileFlags) => {
    if ((await context.readable(name)).status.archived) throw isArchived(name);
    const sale = context.configured(name);
    const { bytes, modifiedAt } = await readInputFile(file, MAX_ORDERS_BYTES);
    const columns = Object.fromEntries(COLUMN_ROLES.map((role) => [role, flags[`${role}Column`]]));
    const read = await readOrders(bytes, sale, { columns, statuses: flags });
    const { orders, problems } = read;
    if (problems.length > 0) {
      const verdict = `Nothing was compared: ${file} has ${counted(problems.length, 'problem')}.`;
      const text = [...problemLines(file, problems), verdict].join('\n');
      return { json: { name, ok: false, problems }, text, failed: true };
    }
    const { apply, complete } = flags;
    const result = await compareAndSettle(context.store, context.sales, sale, read, {
      apply,
      complete,
      savedAt: modifiedAt,
      onSettled: (before, after) =>
        context.trail.record({ target: `claim ${before.id}`, before: statesOf([before]), after: statesOf(after) }),
    });
    const notes = [...read.notes, ...result.notes];
    for (const note of notes) console.error(`note: ${note}`);
    const ok = result.differences.every(({ settled }) => settled);
    const json = { name, ok, orders: orders.length, ...result, notes, problems };
    return { json, text: describe(name, orders.length, result), failed: !ok };
  },
)
  .argument(...NAME_ARGUMENT)
  .argument('<orders>', "the shop's export as CSV, with a row for each order or for each line")
  .option('--apply', 'settle the doubts that the file decides')
  .option('--complete', 'state that the file has every order of the sale, so that a doubt without one is released');

for (const role of COLUMN_ROLES)
  reconcile.option(`--${role}-column <heading>`, `the column with ${COLUMN_CONTENTS[role]}`);
for (const outcome of OUTCOMES) {
  reconcile.option(
    `--${outcome} <statuses>`,
    `other statuses that mean ${outcome}, separated by commas`,
    (list, earlier: string[] = []) => [...earlier, ...list.split(',')],
  );
}
