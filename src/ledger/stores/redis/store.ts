import type { EventsConfig, RedisConfig } from '../../../config/config.js';
import { sinksIn } from '../../../config/events.js';
import { connect } from '../../../redis/connect.js';
import type { Clock, Log } from '../../../sdk/index.js';
import type { Sample } from '../../../telemetry/metric-registry.js';
import type { Audit } from '../../model/audit.js';
import type { Command, CommandResult } from '../../model/commands.js';
import type { FeedBatch, FeedQuery } from '../../model/events.js';
import type { Claim, ClaimPage, PageQuery, SaleRecord, SaleStatus, Snapshot } from '../../model/records.js';
import { DatabaseRecord } from '../../record/database/record.js';
import { RecordedEvents } from '../../record/database/recorded-events.js';
import type { Database } from '../../record/database/tables.js';
import { journalFolder } from '../../record/state-dir.js';
import { Continuity, followConnection } from '../../recovery/continuity.js';
import { asksForJournals, DatabaseRecovery } from '../../recovery/database-recovery.js';
import { sendReport } from '../../recovery/journal-reports.js';
import { Recovery, type SaleRecovery } from '../../recovery/recovery.js';
import { RollbackDetector } from '../../recovery/rollback-detector.js';
import type { Store } from '../store.js';
import { RedisCatalogueLog } from './catalogue-log.js';
import { RedisChanges } from './changes.js';
import { readFeed } from './feed.js';
import { HeadCheck } from './head-check.js';
import { LedgerConnection } from './ledger-connection.js';
import { auditClaims, readPage, readSnapshot, scanClaims } from './reading.js';
import { RecordedSteps, type StepReply } from './recorded-steps.js';
import { RedisSaleIndex } from './sale-index.js';
import type { ScriptCommand, ScriptResult, Scripts } from './scripts.js';
import { StepBatches } from './step-batches.js';
import { Subscriber } from './subscriber.js';

/** Losing one of these in a failover could sell a unit or send an order twice. */
const NEED_REPLICAS = new Set(['claim', 'pay', 'cart', 'take', 'ordered', 'settle', 'expect', 'adjust']);

export interface RedisStoreOptions {
  config: RedisConfig;
  stateDir: string;
  /** Takes the place of the journal. */
  database?: Database;
  log: Log;
  /** Left out by the CLI, which takes no part in a sale and keeps no journal. */
  gateway?: { name: string; address: string };
  /** True on the one worker that logs warnings and sends the journal to a recovery. */
  lead?: boolean;
  events?: EventsConfig;
  /** Replaces Redis's own clock, for tests. */
  clock?: Clock;
}

/** The ledger that gateways share. */
export class RedisStore implements Store {
  readonly scripts: Scripts;
  readonly catalogue: RedisCatalogueLog;
  readonly index: RedisSaleIndex;
  readonly database: Database | undefined;
  /** Set with `database`. */
  readonly record: DatabaseRecord | undefined;
  readonly #recordedSteps: RecordedSteps | undefined;
  readonly #recordedEvents: RecordedEvents | undefined;
  /** Only the lead worker has one. */
  readonly #headCheck: HeadCheck | undefined;
  readonly #options: RedisStoreOptions;
  readonly #connection: LedgerConnection;
  readonly #detectors = new Map<string, Promise<RollbackDetector>>();
  readonly #continuities = new Map<string, Continuity>();
  readonly #batches = new StepBatches((sale, command) => this.#run(sale, command));
  readonly #answeredInquiries = new Map<string, string>();
  readonly #warned = new Set<string>();
  #subscriber: Subscriber | undefined;
  #events: EventsConfig | undefined;

  constructor(options: RedisStoreOptions) {
    const { config, gateway, database, log } = options;
    this.#options = options;
    this.#events = options.events;
    this.database = database;
    this.#connection = new LedgerConnection(config, { sells: gateway !== undefined, log: this.#log });
    this.scripts = this.#connection.scripts;
    this.catalogue = new RedisCatalogueLog(
      this.#connection,
      () => this.#subscribe(),
      () => {
        for (const continuity of this.#continuities.values()) continuity.onSignWhileIdle();
      },
    );
    this.index = new RedisSaleIndex(this.scripts, this.#connection);
    followConnection(this.scripts.redis, () => this.#continuities.values());
    if (!database) return;
    const checkHeads = () => this.#headCheck?.begin();
    this.record = new DatabaseRecord({ database, source: new RedisChanges(this.scripts), log, onBack: checkHeads });
    this.#recordedSteps = new RecordedSteps(this.record, gateway !== undefined);
    this.#recordedEvents = new RecordedEvents(database.sales, this.record);
    this.#headCheck = options.lead ? new HeadCheck(this, database.sales, this.record) : undefined;
    for (const event of ['ready', '+node', '-node']) this.scripts.redis.on(event, checkHeads);
  }

  /** Waits a little for Redis. It rejects only for what waiting would not cure. */
  start(): Promise<void> {
    if (this.#options.gateway) this.record?.start();
    return this.#connection.start();
  }

  async load(sale: string): Promise<void> {
    await this.#detector(sale).catch((error) => {
      // The operator may mend the journal, and reload.
      this.#detectors.delete(sale);
      throw error;
    });
  }

  apply(sale: string, command: Command): Promise<CommandResult> {
    return this.#batches.apply(sale, command);
  }

  #run(sale: string, command: ScriptCommand): Promise<StepReply> {
    return this.#recordedSteps?.run(sale, command, (step) => this.#send(sale, step)) ?? this.#send(sale, command);
  }

  async #send(sale: string, command: ScriptCommand): Promise<StepReply> {
    const { gateway, clock } = this.#options;
    const events = this.#events;
    const [detector] = await Promise.all([this.#detector(sale), this.#connection.usable()]);
    const { seen, termsSeq } = detector;
    const head = this.record?.headOf(sale);
    const input = {
      seen: head?.seq ? [...seen, head] : seen,
      recorded: this.record && (head?.seq ?? 0),
      terms_seq: termsSeq,
      now: clock?.now(),
      gateway: command.op === 'open' ? gateway : undefined,
      consumer: command.op === 'take' ? gateway?.name : undefined,
      events: gateway && events && { keep: events.keep, max: events.max },
      sinks: command.op === 'archive' ? sinksIn(events) : undefined,
      ...command,
    };
    const continuity = this.#continuities.get(sale);
    let reply: ScriptResult;
    try {
      reply = await this.scripts.run(sale, input);
    } catch (error) {
      // A cluster does not tell of the loss of one node's connection.
      if ((error as Error).name !== 'ReplyError') continuity?.onDisconnect();
      throw error;
    }
    continuity?.onReply(reply.status, detector.seen);
    const { gateways: _, ...result } = reply;
    const { code, status } = result;
    this.#answerInquiry(sale, status.inquiry);
    const replicated =
      code === 'ok' &&
      (reply.results?.some(({ code }) => code === 'ok') ?? true) &&
      NEED_REPLICAS.has(command.op) &&
      this.#connection.replicated(sale, status);
    await Promise.all([detector.record(command, seen, reply), replicated]);
    return result;
  }

  async peek(sales: readonly string[]): Promise<(SaleRecord | undefined)[]> {
    await this.#connection.usable();
    const { scripts } = this;
    const texts = await Promise.all(sales.map((sale) => scripts.redis.get(scripts.key(sale, 'sale'))));
    return texts.map((text) => (text === null ? undefined : JSON.parse(text)));
  }

  /** `journals` are the sale's folders that can be read from here, besides that of our own state directory. */
  recoveryOf(sale: string, journals: readonly string[] = []): SaleRecovery {
    const { scripts, database, record } = this;
    const folders = [journalFolder(this.#options.stateDir, sale), ...journals];
    if (database && record) return new DatabaseRecovery({ scripts, database, record }, sale, folders);
    return new Recovery(scripts, sale, folders);
  }

  samples(): Sample[] {
    return this.record?.metrics.samples() ?? [];
  }

  async rest(sale: string): Promise<void> {
    this.record?.rest(sale);
    await (await this.#detectors.get(sale))?.close();
  }

  async feed(sale: string, query: FeedQuery): Promise<FeedBatch> {
    await this.#connection.usable();
    return readFeed(this.scripts, this.#recordedEvents, sale, query);
  }

  useEvents(config: EventsConfig): void {
    this.#events = config;
  }

  page(sale: string, query: PageQuery): Promise<ClaimPage> {
    return readPage(this.scripts, sale, query);
  }

  snapshot(sale: string): Promise<Snapshot> {
    return readSnapshot(this.scripts, sale, async () => (await this.apply(sale, { op: 'status' })).status);
  }

  scan(sale: string): AsyncIterable<Claim[]> {
    return scanClaims(this.scripts, sale, async () => (await this.apply(sale, { op: 'status' })).status);
  }

  audit(sale: string): Promise<Audit> {
    return auditClaims(this.scripts, sale, async () => (await this.apply(sale, { op: 'status' })).status);
  }

  watch(sale: string, listener: (status: SaleStatus | undefined) => void): void {
    const continuity = this.#continuities.get(sale) ?? new Continuity(this.scripts, sale);
    this.#continuities.set(sale, continuity);
    this.#subscribe().listen(this.scripts.channel(sale), async (status) => {
      if (!status) continuity.onSubscription(true);
      // A journal that cannot be read fails the listener's next call, which reports it.
      const detector = status && (await this.#detector(sale).catch(() => undefined));
      if (detector) continuity.onNews(status, detector.seen);
      listener(status && detector?.hear(status) ? status : undefined);
    });
  }

  #subscribe(): Subscriber {
    if (this.#subscriber) return this.#subscriber;
    const connection = connect(this.#options.config).on('close', () => {
      for (const continuity of this.#continuities.values()) continuity.onSubscription(false);
    });
    this.#subscriber = new Subscriber(connection, this.#log);
    return this.#subscriber;
  }

  async close(): Promise<void> {
    this.#headCheck?.close();
    this.record?.close();
    this.#connection.close();
    this.#subscriber?.close();
    for (const detector of await Promise.allSettled(this.#detectors.values())) {
      if (detector.status === 'fulfilled') await detector.value.close();
    }
    await this.#recordedEvents?.close();
    await this.database?.close();
  }

  /** Warns once of each thing, and from one worker. */
  readonly #log: Pick<Log, 'warn'> = {
    warn: (facts, message) => {
      if (this.#options.lead && !this.#warned.has(message)) this.#options.log.warn(facts, message);
      this.#warned.add(message);
    },
  };

  #detector(sale: string): Promise<RollbackDetector> {
    let detector = this.#detectors.get(sale);
    if (!detector) {
      const { stateDir, gateway, lead } = this.#options;
      const folder = journalFolder(stateDir, sale);
      const header = gateway && !this.record ? ({ sale, gateway: gateway.name, store: 'redis' } as const) : undefined;
      detector = RollbackDetector.recall(folder, header, lead);
      this.#detectors.set(sale, detector);
    }
    return detector;
  }

  #answerInquiry(sale: string, inquiry: string | undefined): void {
    const { lead, stateDir, log } = this.#options;
    if (!lead || inquiry === undefined || !asksForJournals(inquiry) || this.#answeredInquiries.get(sale) === inquiry)
      return;
    this.#answeredInquiries.set(sale, inquiry);
    sendReport(this.scripts, sale, inquiry, journalFolder(stateDir, sale)).catch((error: Error) => {
      log.error({ sale, cause: error.message }, 'cannot hand the journal to the recovery');
    });
  }
}
