import { hash } from 'node:crypto';
import { auditedChanges } from '../config/audited-changes.js';
import { cutOf, describeChanges, describeRenamings } from '../config/changes.js';
import { ConfigError } from '../config/problems.js';
import { readSource, type Source } from '../config/source.js';
import { Coalescer } from '../lib/coalescer.js';
import { messageOf } from '../lib/errors.js';
import type { AdminChange } from '../sdk/admin.js';
import type { Counter } from '../sdk/index.js';
import type { Sample } from '../telemetry/metric-registry.js';
import { rollOut } from './roll-out.js';
import type { Threads } from './threads.js';
import { findWarnings } from './warnings.js';
import type { Worker } from './worker.js';

export type Trigger = 'file' | 'signal' | 'api';

export interface Reload {
  at: string;
  trigger: Trigger;
  ok: boolean;
  errors: string[];
  changes: string[];
  needs_restart: string[];
  /** Where the file's sales are not in force, because the catalogue has something else. Absent if there is none. */
  conflicts?: string[];
}

/** A reload, with what the audit log keeps of it. */
export interface ReloadOutcome {
  reload: Reload;
  change: AdminChange;
}

const TRUNCATED_FILE =
  'this file looks half written: it ends within a line, where the one in use goes on; if it is whole, end it with a newline';

const linesIn = (errors: string[], file: string): number[] =>
  errors.flatMap((error) => (error.startsWith(file) && Number(/^:(\d+):/.exec(error.slice(file.length))?.[1])) || []);

const MAX_LINES_NAMED = 10;
const MAX_CHANGES = 100;

function redactedError(lines: number[]): string {
  const places = [...new Set(lines)].slice(0, MAX_LINES_NAMED).map((line) => `line ${line}`);
  return `the file was refused${places.length > 0 ? ` at ${places.join(', ')}` : ''}; the log and the role admin have the reasons`;
}

const redactedChanges = ({ before, after }: ReturnType<typeof auditedChanges>): string[] =>
  Object.keys(after)
    .slice(0, MAX_CHANGES)
    .map((path) => `${path}: ${before[path] ?? 'none'} -> ${after[path] ?? 'none'}`);

/** Applies the config file anew, on all workers or on none, one reload at a time. */
export class Reloader {
  source: Source;
  /** What the last reload read, whether or not it was applied. */
  lastText: string | undefined;
  /** Called once for each request for a reload, with that request's trigger. Several may share one outcome. */
  onReload: ((trigger: Trigger, outcome: ReloadOutcome) => void) | undefined;
  readonly #worker: Worker;
  readonly #threads: Threads;
  readonly #counters: Record<'applied' | 'failed', Counter>;
  #loadedAt = new Date().toISOString();
  #last: Reload | undefined;
  /** The same, with only as much of the file as the audit log shows. */
  #lastRedacted: Reload | undefined;
  readonly #reloads = new Coalescer(() => this.#reload(this.#trigger));
  /** What first asked for the next reload. */
  #trigger: Trigger = 'file';
  #closed = false;

  constructor(source: Source, worker: Worker, threads: Threads) {
    this.source = source;
    this.lastText = source.text;
    this.#worker = worker;
    this.#threads = threads;
    const counter = (result: string) =>
      worker.registry.counter('sluice_config_reloads_total', 'Reloads of the config.', { result });
    this.#counters = { applied: counter('applied'), failed: counter('failed') };
  }

  /** The config in use. Errors and changes quote the file, and so may have a secret unless they are `redacted`. */
  describe({ redacted = false } = {}) {
    const last = redacted ? this.#lastRedacted : this.#last;
    return { file: this.source.file, hash: this.#hash, loaded_at: this.#loadedAt, last_reload: last ?? null };
  }

  samples(): Sample[] {
    const gauge = (name: string, help: string, value: number, labels = {}): Sample => ({
      type: 'gauge',
      name,
      help,
      labels,
      value,
    });
    return [
      gauge('sluice_config_info', 'The config in use.', 1, { hash: this.#hash }),
      gauge(
        'sluice_config_last_reload_successful',
        'Whether the last reload was applied.',
        Number(this.#last?.ok ?? true),
      ),
    ];
  }

  /** Never rejects. */
  async run(trigger: Trigger): Promise<ReloadOutcome> {
    if (!this.#reloads.isPending) this.#trigger = trigger;
    const outcome = await this.#reloads.run();
    this.onReload?.(trigger, outcome);
    return outcome;
  }

  async reload(trigger: Trigger): Promise<Reload> {
    return (await this.run(trigger)).reload;
  }

  /** Resolves when no reload is under way. One that has not been activated fails at once, and so do later ones. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#worker.interrupt();
    // Stopping the threads reports one that is stuck or dead.
    this.#threads.ask('interrupt').catch(() => {});
    await this.#reloads.idle();
  }

  get #hash(): string {
    return hash('sha256', this.source.text).slice(0, 12);
  }

  async #reload(trigger: Trigger): Promise<ReloadOutcome> {
    const { log } = this.#worker;
    const base = { at: new Date().toISOString(), trigger, errors: [], changes: [], needs_restart: [] };
    let [before, after]: object[] = [{ hash: this.#hash }];
    try {
      const { changes, needs_restart, values } = await this.#apply();
      before = { ...before, ...values.before };
      after = { hash: this.#hash, ...(needs_restart.length > 0 && { needs_restart }), ...values.after };
      const { conflicts } = this.#worker.live.ledger;
      this.#last = { ...base, ok: true, changes, needs_restart, ...(conflicts.length > 0 && { conflicts }) };
      this.#lastRedacted = { ...this.#last, changes: redactedChanges(values) };
      this.#loadedAt = base.at;
      log.info({ trigger, changes }, 'reloaded');
      if (needs_restart.length > 0)
        log.warn({ keys: needs_restart }, 'these keys keep their old values until a restart');
      for (const warning of findWarnings(this.source.file, this.#worker.live)) log.warn({}, warning);
    } catch (error) {
      const errors = messageOf(error).split('\n');
      this.#last = { ...base, ok: false, errors };
      // An error may quote the file, so the audit log has only its place.
      const lines = linesIn(errors, this.source.file);
      after = { ...before, refused_at_lines: lines };
      this.#lastRedacted = { ...this.#last, errors: [redactedError(lines)] };
      log.error({ trigger, errors }, 'reload failed; the old config still serves');
    }
    this.#counters[this.#last.ok ? 'applied' : 'failed'].add(1);
    return { reload: this.#last, change: { target: 'config', before, after } };
  }

  async #apply() {
    const [worker, threads] = [this.#worker, this.#threads];
    if (this.#closed) throw new Error('the gateway is stopping');
    this.lastText = undefined;
    const source = readSource(this.source.file, this.source.environment);
    this.lastText = source.text;
    const before = worker.config;
    const { config, needsRestart } = await this.#prepareAndRollOut(source).catch((error: unknown) => {
      worker.abandon();
      // A thread handles calls in order, so this one is done before the next reload or scrape.
      threads.ask('abandon').catch(() => {});
      throw error;
    });
    this.source = source;
    const renamings = describeRenamings(before, config);
    for (const renaming of renamings) worker.log.warn({}, renaming);
    const changes = [...renamings, ...describeChanges(before, config)];
    return { changes, needs_restart: needsRestart, values: auditedChanges(before, config) };
  }

  async #prepareAndRollOut(source: Source): ReturnType<Worker['prepare']> {
    // The lead goes first, since it allocates the memory that the others share.
    const prepared = await this.#worker.prepare(source);
    if (cutOf(this.source.text, source.text) === 'within a line') {
      throw new ConfigError(source.file, [
        { line: source.text.split('\n').length, column: 1, path: [], message: TRUNCATED_FILE },
      ]);
    }
    await rollOut(this.#worker, this.#threads, source);
    return prepared;
  }
}
