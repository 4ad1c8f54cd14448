import { Command } from 'commander';
import type { AuditEntry } from '../admin/audit/entry.js';
import type { AuditPage } from '../admin/audit/log.js';
import { auditQuery } from '../admin/audit/route.js';
import { OperatorError } from '../lib/errors.js';
import { type AdminPortOptions, adminOption, callAdminPort } from './admin-port.js';
import { openAuditLog } from './audit-trail.js';
import { configOption } from './options.js';
import { NO_STATE_DIR, readSettings, type StoreFlags } from './sale/settings.js';
import { table } from './sale/table.js';

const MAX_CHANGE_LENGTH = 200;
const INCOMPLETE = 'warning: the store of the audit log cannot be read, so entries may be missing';

interface AuditOptions extends AdminPortOptions, StoreFlags {
  limit: string;
  after?: string;
  routine: boolean;
  json?: true;
}

const isMap = (value: unknown): value is Record<string, unknown> => value?.constructor === Object;

/** The values that differ, such as `stock: 10 -> 20`. */
function differences(before: unknown, after: unknown, path = ''): string[] {
  const [was, is] = [before, after].map((value) => JSON.stringify(value ?? null));
  if (was === is) return [];
  if (!isMap(before) || !isMap(after)) return [`${path && `${path}: `}${before == null ? is : `${was} -> ${is}`}`];
  const keys = new Set([...Object.keys(after), ...Object.keys(before)]);
  return [...keys].flatMap((key) => differences(before[key], after[key], path ? `${path}.${key}` : key));
}

/** Entries have strangers' text in them, which must not steer the terminal. */
const printable = (text: string) => text.replace(/\p{C}/gu, '?');

function rowOf({ at, who, via, action, target, ok, error, before, after }: AuditEntry) {
  const changes = ok || after !== null ? differences(before, after).join(', ') : '';
  const change = [!ok && `FAILED (${error})`, changes].filter(Boolean).join(' ') || '-';
  const shown = change.length > MAX_CHANGE_LENGTH ? `${change.slice(0, MAX_CHANGE_LENGTH)}...` : change;
  return {
    ...{ at, who: printable(who), via, action: printable(action) },
    ...{ target: printable(target ?? '-'), change: printable(shown) },
  };
}

function describe({ entries, next }: AuditPage): string {
  if (entries.length === 0) return 'The audit log has no entries.';
  const rows = table(entries.map(rowOf), ['at', 'who', 'via', 'action', 'target', 'change']);
  return next ? `${rows}\nFor older entries, add: --after ${next}` : rows;
}

async function readPage(options: AuditOptions, hasOwnFile: boolean): Promise<AuditPage> {
  const { limit, after, routine } = options;
  const { data: query, error } = auditQuery.safeParse({ limit, after, routine });
  if (!query) throw new OperatorError(`--${String(error.issues[0]?.path[0])}: ${error.issues[0]?.message}`);
  if (options.admin) {
    const path = `/v1/audit?${new URLSearchParams({ limit, routine: String(routine), ...(after && { after }) })}`;
    const { origin, answer } = await callAdminPort<AuditPage>(options, { what: 'audit', method: 'GET', path });
    if (!answer?.entries) throw new OperatorError(answer?.detail ?? `${origin} is no admin port`);
    return answer as AuditPage;
  }
  const hasAddress = options.redis !== undefined || options.stateDir !== undefined;
  const { redis, stateDir } = readSettings(hasAddress && !hasOwnFile ? undefined : options.config, options);
  const log = openAuditLog({ redis, stateDir: stateDir === NO_STATE_DIR ? undefined : stateDir });
  return log.page(query).finally(() => log.close());
}

export const audit: Command = new Command('audit')
  .description('show who changed what, newest first; exit 1 if entries may be missing')
  .option('--limit <n>', 'how many entries, up to 1000', '50')
  .option('--after <id>', 'go on from where an earlier page ended')
  .option('--no-routine', "leave out programs' settlements, adjustments and purges")
  .addOption(configOption())
  .addOption(adminOption('read it from this admin port, and not from the store').conflicts(['redis', 'stateDir']))
  .option('--redis <url>', "the fleet's Redis; no file is read unless -c names one")
  .option('--prefix <prefix>', 'the prefix of the keys in that Redis (default: sluice:)')
  .option('--state-dir <dir>', "a gateway's state_dir; no file is read unless -c names one")
  .option('--json', 'print JSON')
  .action(async (options: AuditOptions) => {
    const page = await readPage(options, audit.getOptionValueSource('config') !== 'default');
    console.log(options.json ? JSON.stringify(page, null, 2) : describe(page));
    if (page.complete) return;
    console.error(INCOMPLETE);
    process.exitCode = 1;
  });
