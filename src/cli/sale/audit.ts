import pLimit from 'p-limit';
import { type Audit, Recount } from '../../ledger/model/audit.js';
import type { SaleStanding } from '../../ledger/operator/sales.js';
import { counted, someOf } from '../words.js';
import { nameOrAll, saleName } from './arguments.js';
import { saleCommand } from './command.js';
import type { CommandReport, SaleContext } from './context.js';
import { table } from './table.js';

const MAX_AUDITS_AT_ONCE = 8;

interface SaleAudit extends Audit {
  name: string;
  /** The units that are taken beyond the stock, if any. */
  over_stock?: number;
}

async function auditOf({ store }: SaleContext, { name, status, hasLedger }: SaleStanding): Promise<SaleAudit> {
  const result = hasLedger ? await store.audit(name) : new Recount().against(status);
  const excess = status.held + status.in_doubt + status.sold + status.unlisted - status.stock;
  return { name, ...result, ...(excess > 0 && { over_stock: excess }) };
}

const differs = (name: string) =>
  `${name}: the claims and the counters differ; to rebuild it, run: sluice sale recover ${name} --force`;

const excessIn = ({ name, over_stock }: SaleAudit) =>
  over_stock
    ? [`${name}: ${counted(over_stock, 'unit')} more than the stock ${over_stock === 1 ? 'is' : 'are'} taken`]
    : [];

async function auditOne(context: SaleContext, name: string): Promise<CommandReport> {
  const result = await auditOf(context, await context.readable(name));
  const verdict = result.ok ? `${name}: the counters agree with its ${counted(result.claims, 'claim')}` : differs(name);
  const lines = [table(result.units, ['state', 'counter', 'recount']), verdict, ...excessIn(result)];
  return { json: result, text: lines.join('\n'), failed: !result.ok };
}

/** The text names only the sales that need a look. */
async function auditAll(context: SaleContext): Promise<CommandReport> {
  const standings = await context.everySale();
  const frozen = standings.filter(({ status }) => status.frozen).map(({ name }) => name);
  const readable = standings.filter(({ status }) => !status.frozen);
  const results = await pLimit(MAX_AUDITS_AT_ONCE).map(readable, (standing) => auditOf(context, standing));
  const agreed = results.filter(({ ok }) => ok).length;
  const lines = [
    ...results.flatMap((result) => [...(result.ok ? [] : [differs(result.name)]), ...excessIn(result)]),
    ...(frozen.length > 0 ? [`Frozen, and not audited: ${someOf(frozen)}; run: sluice sale recover --all`] : []),
    `The counters agree with the claims in ${agreed} of ${counted(standings.length, 'sale')}.`,
  ];
  const json = [...results, ...frozen.map((name) => ({ name, frozen: true, ok: false }))];
  return { json, text: lines.join('\n'), failed: agreed < standings.length };
}

export const audit = saleCommand(
  'audit',
  'recount the claims against the counters; exit 1 on a difference',
  async (context, given: string | undefined, flags: { all?: true }) => {
    const name = nameOrAll(given, flags);
    return name === undefined ? auditAll(context) : auditOne(context, name);
  },
)
  .argument('[name]', "the sale's name", saleName)
  .option('--all', 'every sale, removed ones too');
