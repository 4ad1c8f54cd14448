import { randomInt } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import type { RedisConfig } from '../../config/config.js';
import type { Claim, Code, Mark, Result, Status } from '../model.js';
import { type Connection, databaseOf } from './connect.js';

const FOLDER = new URL('./lua/', import.meta.url);
const PRELUDE = 'ledger.lua';

/** When Redis is out of memory these are refused before they start. The rest must still be able to settle. */
const TAKE_UNITS = new Set(['claim', 'pay']);

const SCRIPT_KEYS = ['sale', 'claims', 'buyers', 'due', 'index', 'events', 'gateways'] as const;

export type KeyName = (typeof SCRIPT_KEYS)[number] | 'reports' | 'fence';

export interface ScriptResult extends Result {
  /** Given when the caller's `terms_seq` is out of date. */
  gateways: Record<string, string> | undefined;
}

interface RawResult {
  code: Code;
  status: Status;
  claims?: Claim[];
  gateways?: string[];
}

export interface ScriptInput {
  op: string;
  seen?: readonly Mark[];
  [name: string]: unknown;
}

type Defined = Record<string, (...keysAndInput: string[]) => Promise<string>>;

/** The ledger's Lua scripts and key names on one connection. */
export class Scripts {
  readonly redis: Connection;
  readonly #config: RedisConfig;

  constructor(redis: Connection, config: RedisConfig) {
    this.redis = redis;
    this.#config = config;
    const read = (name: string) => readFileSync(new URL(name, FOLDER), 'utf8');
    const prelude = read(PRELUDE);
    for (const name of readdirSync(FOLDER).filter((name) => name !== PRELUDE)) {
      const op = name.replace('.lua', '');
      const lua = `#!lua${TAKE_UNITS.has(op) ? '' : ' flags=allow-oom'}\n${prelude}\n${read(name)}`;
      redis.defineCommand(`sluice_${op}`, { lua, numberOfKeys: SCRIPT_KEYS.length });
    }
  }

  /** The braces keep a sale's keys on one node of a cluster. */
  key(sale: string, name: KeyName): string {
    return `${this.#config.prefix}{${sale}}:${name}`;
  }

  /** Channels, unlike keys, are shared by all of a server's databases. */
  channel(sale: string): string {
    return `${this.#config.prefix}{${sale}}:news:${databaseOf(this.#config)}`;
  }

  async run(sale: string, input: ScriptInput): Promise<ScriptResult> {
    const script = (this.redis as unknown as Defined)[`sluice_${input.op}`] as Defined[string];
    const json = JSON.stringify({ seen: [], nonce: `${randomInt(1, 2 ** 47)}`, channel: this.channel(sale), ...input });
    const raw: RawResult = JSON.parse(
      await script.call(this.redis, ...SCRIPT_KEYS.map((name) => this.key(sale, name)), json),
    );
    return { ...raw, claims: raw.claims ?? [], gateways: raw.gateways && recordOf(raw.gateways) };
  }
}

/** From Redis's name, value, name, value... */
export function recordOf(flat: readonly string[]): Record<string, string> {
  return Object.fromEntries(flat.flatMap((name, index) => (index % 2 ? [] : [[name, flat[index + 1] as string]])));
}
