import { randomInt } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import type { RedisConfig } from '../../../config/config.js';
import { databaseOf, type RedisConnection } from '../../../redis/connect.js';
import { jsonForLua } from '../../../redis/json.js';
import type { Command, CommandResult } from '../../model/commands.js';
import type { Adjustment, Claim, EventMark, OrderNews } from '../../model/records.js';
import { withFixedShape } from './status.js';

const FOLDER = new URL('./lua/', import.meta.url);
const PRELUDE = [
  'sale',
  'events',
  'writes',
  'claims',
  'time',
  'rules',
  'settling',
  'refunds',
  'news',
  'adjustments',
  'steps',
  'lease',
  'recovery',
];

/** When Redis is out of memory these are refused before they start. The rest must still be able to settle. */
const TAKE_UNITS = new Set(['claim', 'pay', 'cart']);

const SCRIPT_KEYS = [
  'sale',
  'claims',
  'buyers',
  'due',
  'index',
  'events',
  'gateways',
  'orders',
  'queue',
  'turns',
  'news',
  'news-due',
  'tombstones',
  'adjustments',
  'adjusted',
  'acks',
] as const;

/** The keys that only one step uses: a claim's answer, or a sink's lease. */
type StepKeyName = `answer:${string}` | 'feeder' | `feeder:${string}`;

export type KeyName = (typeof SCRIPT_KEYS)[number] | StepKeyName | 'reports' | 'fence' | `v1:${string}`;

/** Steps of one kind, for a script that is `batched`. */
export type StepBatch = {
  op: Command['op'];
  batch: Command[];
};

/** A command as its script takes it. */
export type ScriptCommand = Command | StepBatch;

export interface ScriptResult extends CommandResult {
  /** Given when the caller's `terms_seq` is out of date. */
  gateways: Record<string, string> | undefined;
  /** For a sale that is in a database: the step has written an event. */
  has_events?: true;
  /** For a batch, unless the sale refused them all. */
  results?: { code: CommandResult['code']; claims: Claim[] }[];
  /** Reports that were stored for an order that is not known yet, for the journal. */
  news?: OrderNews[];
  /** The step's own adjustment, and those that the caller's terms lack, for the journal. */
  adjustments?: Adjustment[];
}

export interface ScriptInput {
  op: string;
  seen?: readonly EventMark[];
  batch?: readonly object[];
  [name: string]: unknown;
}

type LedgerScriptMethods = Record<string, (...keysAndInput: string[]) => Promise<string>>;

/** The ledger's Lua scripts and key names on one connection. */
export class Scripts {
  readonly redis: RedisConnection;
  readonly #config: RedisConfig;

  constructor(redis: RedisConnection, config: RedisConfig) {
    this.redis = redis;
    this.#config = config;
    const read = (name: string) => readFileSync(new URL(name, FOLDER), 'utf8');
    const prelude = PRELUDE.map((name) => read(`prelude/${name}.lua`)).join('\n');
    for (const name of readdirSync(FOLDER).filter((name) => name.endsWith('.lua'))) {
      const op = name.replace('.lua', '');
      const lua = `#!lua${TAKE_UNITS.has(op) ? '' : ' flags=allow-oom'}\n${prelude}\n${read(name)}`;
      redis.defineCommand(`sluice_${op}`, { lua, numberOfKeys: SCRIPT_KEYS.length + 1 });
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

  async run(sale: string, input: ScriptInput, ownKey: StepKeyName = `answer:${input.id ?? ''}`): Promise<ScriptResult> {
    const script = (this.redis as unknown as LedgerScriptMethods)[`sluice_${input.op}`] as LedgerScriptMethods[string];
    const nonce = `${randomInt(1, 2 ** 47)}`;
    const batch = input.batch?.map((step, index, steps) => differences(steps[index - 1] ?? {}, step));
    const json = jsonForLua({ seen: [], nonce, channel: this.channel(sale), ...input, batch });
    const keys = [...SCRIPT_KEYS, ownKey].map((name) => this.key(sale, name));
    const reply = JSON.parse(await script.call(this.redis, ...keys, json));
    reply.status = withFixedShape(reply.status);
    if (reply.gateways) reply.gateways = recordOf(reply.gateways);
    return reply;
  }
}

/** The members that `step` changes, with null for those that it lacks. In a batch, most are the same for every step. */
function differences(previous: object, next: object): object {
  const [before, step] = [previous as Record<string, unknown>, next as Record<string, unknown>];
  const changes: Record<string, unknown> = {};
  for (const name in before) if (!(name in step)) changes[name] = null;
  for (const name in step) if (step[name] !== before[name]) changes[name] = step[name] ?? null;
  return changes;
}

/** From Redis's name, value, name, value... */
export function recordOf(flat: readonly string[]): Record<string, string> {
  return Object.fromEntries(flat.flatMap((name, index) => (index % 2 ? [] : [[name, flat[index + 1] as string]])));
}
