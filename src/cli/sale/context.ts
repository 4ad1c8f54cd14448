import type { Writable } from 'node:stream';
import { controlsOf, countsOf, saleTarget } from '../../admin/audit/changes.js';
import type { SaleConfig } from '../../config/config.js';
import { describeEntry } from '../../ledger/catalogue/describe.js';
import type { Command as Step } from '../../ledger/model/commands.js';
import type { SaleStatus } from '../../ledger/model/records.js';
import { type SaleSummary, summarise } from '../../ledger/model/summary.js';
import { OperatorCatalogue } from '../../ledger/operator/catalogue.js';
import { OperatorSales, type SaleStanding } from '../../ledger/operator/sales.js';
import type { Store } from '../../ledger/stores/store.js';
import { OperatorError } from '../../lib/errors.js';
import type { AuditTrail } from '../audit-trail.js';
import { someOf, unknownSale } from '../words.js';
import { NO_STATE_DIR, type Settings } from './settings.js';
import { salesTable } from './table.js';

/** The steps that enter the audit log, each with what it can alter. */
const AUDITED: Partial<Record<Step['op'], (status: SaleStatus) => unknown>> = {
  pause: controlsOf,
  restock: controlsOf,
  open: countsOf,
  archive: countsOf,
};

/** A command's output, as JSON and as text. */
export interface CommandReport {
  json: unknown;
  text: string;
  failed?: boolean;
}

/** For output that is too large to hold in memory. The store stays open until `write` is done. It must not end `out`. */
export interface StreamedReport {
  write(out: Writable, json: boolean): Promise<void>;
}

export const claimsOpen = (name: string, { held, in_doubt }: SaleStatus): OperatorError =>
  new OperatorError(`${name} has open claims (${held} units held, ${in_doubt} in doubt); settle them first`);

export const needsEntry = (name: string): OperatorError =>
  new OperatorError(`this needs the stock of ${name}; give -c a file in which its entry has no error`);

export const isArchived = (name: string): OperatorError => new OperatorError(`${name} has been archived`);

function eventsUnread(name: string, { sent = {}, seq }: SaleStatus): OperatorError {
  const sinks = Object.keys(sent).filter((sink) => (sent[sink] as number) < seq);
  const which = sinks.length > 0 ? ` (${sinks.sort().join(', ')})` : '';
  return new OperatorError(`a reader${which} has yet to get some of ${name}'s events; wait, or add --force`);
}

const isFrozen = (name: string) => new OperatorError(`${name} is frozen; run: sluice sale recover ${name}`);

const isNotOpen = (name: string) =>
  new OperatorError(`${name} is not open yet; start a gateway, or run: sluice sale open ${name}`);

/** Call it before writing a file, so that one with a sale's figures missing is never taken for a whole one. */
export function refuseFrozen(standings: readonly SaleStanding[]): void {
  const frozen = standings.filter(({ status }) => status.frozen).map(({ name }) => name);
  if (frozen.length > 0)
    throw new OperatorError(`some sales are frozen (${someOf(frozen)}); run: sluice sale recover --all`);
}

export const warn = (message: string): void => console.error(`warning: ${message}`);

/** What every `sluice sale` command works with. */
export class SaleContext {
  readonly config: Settings;
  readonly store: Store;
  readonly catalogue: OperatorCatalogue;
  readonly sales: OperatorSales;
  readonly trail: AuditTrail;
  #hasWarnedOfTimes = false;
  #hasWarnedOfDatabase = false;

  constructor(config: Settings, store: Store, catalogue: OperatorCatalogue, trail: AuditTrail) {
    const { sales: inFile, stateDir, redis } = config;
    this.config = config;
    this.store = store;
    this.catalogue = catalogue;
    this.trail = trail;
    this.sales = new OperatorSales(store, catalogue, { inFile, stateDir, isShared: redis !== undefined });
  }

  /** For a command that needs the sale's terms. */
  configured(name: string): SaleConfig {
    const sale = this.sales.terms(name);
    if (sale) return sale;
    throw this.config.isComplete ? this.#noSuchSale(name) : needsEntry(name);
  }

  /** As the admin API shows a sale. */
  summary(name: string, status: SaleStatus): SaleSummary {
    this.#warnIfRecorded(name, status);
    const terms = this.sales.terms(name);
    if (!terms && !this.config.isComplete && !this.#hasWarnedOfTimes) {
      this.#hasWarnedOfTimes = true;
      warn("without a sale's entry in the file, its state takes no account of starts_at and ends_at");
    }
    const [summary, entry] = [summarise(name, status, terms ?? {}), this.sales.entry(name)];
    const state = this.sales.isRemoved(name) && !summary.frozen ? 'ended' : summary.state;
    return { ...summary, state, ...(entry && describeEntry(entry)) };
  }

  /** One sale, under any lines that say what was done. */
  report(name: string, status: SaleStatus, ...lines: string[]): CommandReport {
    const sale = this.summary(name, status);
    const removed = this.sales.isRemoved(name) ? [`${name} has been removed, so its product is an ordinary one.`] : [];
    return { json: sale, text: [...lines, salesTable([sale]), ...removed].join('\n') };
  }

  /** Throws for a name that nothing knows. It does not open the sale. */
  async standing(name: string): Promise<SaleStanding> {
    const standing = await this.sales.standing(name);
    this.#warnIfRecorded(name, standing.status);
    if (!standing.hasLedger && !this.sales.terms(name)) throw this.#noSuchSale(name);
    return standing;
  }

  /** The same, for a command that reads the claims, and so throws unless they are all there. */
  async readable(name: string): Promise<SaleStanding> {
    const standing = await this.standing(name);
    if (standing.status.frozen) throw isFrozen(name);
    if (standing.status.seq === 0) throw isNotOpen(name);
    return standing;
  }

  /** Every sale, removed ones too. */
  async everySale(): Promise<SaleStanding[]> {
    const { sales } = this;
    return sales.standings([...new Set([...sales.names({ withRemoved: true }), ...(await sales.stored())])]);
  }

  /** Applies a ledger command, and throws an `OperatorError` unless it succeeds. */
  async must(name: string, step: Step): Promise<SaleStatus> {
    const [target, shown] = [saleTarget(name), AUDITED[step.op]];
    const { code, status, before } = await this.sales.apply(name, step).catch((error: unknown) => {
      if (shown) this.trail.record({ target }, 'store_unavailable');
      throw error;
    });
    if (shown && code === 'ok') this.trail.record({ target, before: before && shown(before), after: shown(status) });
    this.#warnIfRecorded(name, status);
    if (code === 'ok') return status;
    if (code === 'no_sale') throw this.sales.terms(name) ? isNotOpen(name) : this.#noSuchSale(name);
    if (code === 'sale_frozen') throw isFrozen(name);
    if (code === 'events_unread') throw eventsUnread(name, status);
    if (code === 'claims_open') throw claimsOpen(name, status);
    throw code === 'ended' ? isArchived(name) : new OperatorError(`${name}: ${code}`);
  }

  /** Runs a recovery of a sale that stood as `before`, and records it unless it finds nothing to do. */
  async audited<Report extends CommandReport>(
    name: string,
    before: SaleStatus,
    recover: () => Promise<Report | undefined>,
  ): Promise<Report | undefined> {
    const change = { target: saleTarget(name), before: countsOf(before) };
    const report = await recover().catch((error: unknown) => {
      this.trail.record(change, 'sale_frozen');
      throw error;
    });
    if (report?.failed) this.trail.record(change, 'sale_frozen');
    else if (report) {
      const { frozen, archived, paused, stock, held, in_doubt, sold } = report.json as SaleSummary;
      this.trail.record({ ...change, after: { frozen, archived, paused, stock, held, in_doubt, sold } });
    }
    return report;
  }

  #warnIfRecorded(name: string, { recorded }: SaleStatus): void {
    if (recorded === undefined || this.store.database || this.#hasWarnedOfDatabase) return;
    this.#hasWarnedOfDatabase = true;
    const risk = 'this command cannot check Redis against it, and a change lasts only once a gateway has recorded it';
    warn(`the record of ${name} is in a database: ${risk}; add --database URL`);
  }

  #noSuchSale(name: string): OperatorError {
    const { isComplete, redis, stateDir } = this.config;
    if (isComplete) return new OperatorError(unknownSale(name, this.sales.names()));
    return new OperatorError(
      `there is no sale ${name} in ${redis ? `Redis under the prefix ${redis.prefix}` : stateDir}`,
    );
  }
}

export async function openContext(config: Settings, store: Store, trail: AuditTrail): Promise<SaleContext> {
  const { redis, stateDir } = config;
  const hasCopy = redis !== undefined && stateDir !== NO_STATE_DIR;
  const catalogue = await OperatorCatalogue.read(store.catalogue, hasCopy ? stateDir : undefined, warn, store.database);
  if (redis && !hasCopy && !store.database && catalogue.replica.size === 0)
    warn(
      "Redis has no catalogue of sales; if it has lost its data, add --state-dir DIR for a gateway's copy, or --database URL",
    );
  return new SaleContext(config, store, catalogue, trail);
}
