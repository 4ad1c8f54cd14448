import { readFileSync } from 'node:fs';
import type { RedisConfig } from '../../../config/config.js';
import { Coalescer } from '../../../lib/coalescer.js';
import { PluginRedis } from '../../../redis/plugin-redis.js';
import type { RedisScript } from '../../../sdk/index.js';
import { bounded, type GatewayReport, HEARTBEAT_MS, KEEP_MS, MAX_GATEWAYS, readReport } from './report.js';

const LUA = readFileSync(new URL('./reports.lua', import.meta.url), 'utf8');
const TICK_MS = 1000;

export interface HeardGateway {
  readonly id: string;
  /** Undefined if this version cannot read it. */
  readonly report: GatewayReport | undefined;
  /** Milliseconds since it reached Redis. */
  readonly age: number;
}

export interface OtherGateways {
  /** False if Redis did not answer, so that these are from an earlier read. */
  readonly isCurrent: boolean;
  readonly heard: readonly HeardGateway[];
}

type ReadReply = [now: number, reports: [id: string, at: number, text: string][]];

/**
 * Passes gateways' reports through Redis. Writing is one call a second under traffic, and one for each heartbeat
 * otherwise. Nothing is read unless somebody looks, and then only what is new.
 */
export class ReportExchange {
  readonly #redis: PluginRedis;
  readonly #script: RedisScript;
  readonly #keys: string[];
  readonly #id: string;
  readonly #report: () => GatewayReport;
  readonly #writes = new Coalescer(() => this.#write());
  readonly #reads = new Coalescer(() => this.#read());
  /** Times are by `performance.now()`. A gateway stays here if Redis loses it, and so is seen to fall silent. */
  readonly #heard = new Map<string, { report: GatewayReport | undefined; at: number }>();
  #written = { essence: '', at: -Infinity };
  /** By Redis's clock. */
  #readUntil = 0;
  #opening: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(config: RedisConfig, id: string, report: () => GatewayReport) {
    this.#redis = new PluginRedis(config);
    this.#script = this.#redis.script(LUA);
    this.#keys = ['reports', 'heard'].map((name) => this.#redis.key('gateways', `v1:${name}`));
    this.#id = id;
    this.#report = report;
  }

  start(): void {
    // An outage shows on the page, and the ledger logs it.
    this.#opening = this.#redis.open(() => {}).catch(() => {});
    void this.#writes.join();
    this.#timer = setInterval(() => this.#writes.join(), TICK_MS).unref();
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    this.#isStopped = true;
    await this.#writes.run();
    this.#redis.close();
  }

  /** Never rejects. */
  async read(): Promise<OtherGateways> {
    const isCurrent = await this.#reads.run();
    const now = performance.now();
    const newestFirst = [...this.#heard].sort(([, a], [, b]) => b.at - a.at);
    for (const [index, [id, { at }]] of newestFirst.entries()) {
      if (index >= MAX_GATEWAYS || now - at > KEEP_MS) this.#heard.delete(id);
    }
    return { isCurrent, heard: [...this.#heard].map(([id, { report, at }]) => ({ id, report, age: now - at })) };
  }

  /** Never rejects. The next tick tries again. */
  async #write(): Promise<void> {
    await this.#opening;
    const report = bounded({ ...this.#report(), stopped: this.#isStopped });
    // The loop's lag changes by itself, even in an idle gateway.
    const essence = JSON.stringify({ ...report, load: { ...report.load, loop_lag: null } });
    const at = performance.now();
    if (essence === this.#written.essence && at - this.#written.at < HEARTBEAT_MS - TICK_MS / 2) return;
    try {
      await this.#script.run(this.#keys, ['write', this.#id, JSON.stringify(report), KEEP_MS, MAX_GATEWAYS]);
      this.#written = { essence, at };
    } catch {
      this.#written.at = -Infinity;
    }
  }

  /** Resolves with whether Redis answered. */
  async #read(): Promise<boolean> {
    await this.#opening;
    const reply = await this.#script.run(this.#keys, ['read', this.#readUntil]).catch(() => undefined);
    if (!reply) return false;
    const [now, reports] = reply as ReadReply;
    this.#readUntil = now;
    for (const [id, at, text] of reports) {
      if (id !== this.#id) this.#heard.set(id, { report: readReport(text), at: performance.now() - (now - at) });
    }
    return true;
  }
}
