import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { RedisScript, SharedRedis } from '../../sdk/index.js';
import { MAX_PART_BYTES } from './entry.js';

const lua = (name: string) => readFileSync(new URL(`./${name}.lua`, import.meta.url), 'utf8');

/** One part of the whole fleet's audit log, in Redis. */
export class AuditRedis {
  readonly #add: RedisScript;
  readonly #page: RedisScript;
  readonly #keys: string[];
  /** How many additions Redis has confirmed. A Redis that knows of fewer has lost data. */
  #mark = 0;

  constructor(redis: SharedRedis, part: string) {
    this.#add = redis.script(lua('add'));
    this.#page = redis.script(lua('page'));
    const names = ['lines', 'bytes', `mark:${randomBytes(8).toString('hex')}`];
    this.#keys = names.map((name) => redis.key('audit', `v1:${part}:${name}`));
  }

  /** Returns false, having added nothing, if Redis has lost earlier lines. With no lines, it only checks that. */
  async add(lines: readonly string[]): Promise<boolean> {
    const isIntact = (await this.#add.run(this.#keys, [MAX_PART_BYTES, this.#mark, ...lines])) === 1;
    if (!isIntact) this.#mark = 0;
    else if (lines.length > 0) this.#mark++;
    return isIntact;
  }

  page(bound: string, limit: number): Promise<string[]> {
    return this.#page.run(this.#keys.slice(0, 1), [bound, limit]) as Promise<string[]>;
  }
}
