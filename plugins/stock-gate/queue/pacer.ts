import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Host } from 'sluice-gateway/sdk';
import type { QueueOptions } from '../options.js';

const LUA = readFileSync(new URL('pacer.lua', import.meta.url), 'utf8');

/** Turns that were missed by no more than this are made up for, so that late timers do not lower the rate. */
const SLACK_MS = 100;

/** Milliseconds between turns. Without a `rate`, that is too little ever to hold one back. */
export const intervalOf = ({ rate }: QueueOptions): number => (rate ? rate.period / rate.count : 0.001);

interface PaceRequest {
  id: string;
  wanted: number;
  interval: number;
  slack: number;
  concurrency: number;
  lease: number;
  unused: number;
  ended: string[];
}

type Grant = [turns: number, wait: number];

/** For a gateway without Redis. pacer.lua has the same rule. */
function localPace(): (ask: PaceRequest) => Promise<Grant> {
  const leases = new Set<string>();
  let last = -Infinity;
  return async ({ id, wanted, interval, slack, concurrency, unused, ended }) => {
    const now = performance.now();
    for (const lease of ended) leases.delete(lease);
    last = Math.max(last - unused * interval, now - slack - interval);
    const turns = Math.max(0, Math.min(wanted, concurrency - leases.size, Math.floor((now - last) / interval)));
    last += turns * interval;
    for (let turn = 0; turn < turns; turn++) leases.add(`${id} ${turn}`);
    return [turns, Math.max(0, last + interval - now)];
  };
}

/** Grants turns (permits to send one order) within one rate and concurrency for all gateways. */
export class Pacer {
  readonly #options: QueueOptions;
  readonly #ask: (ask: PaceRequest) => Promise<Grant>;
  readonly #ended: string[] = [];
  #unused = 0;

  constructor(options: QueueOptions, host: Host) {
    this.#options = options;
    const redis = host.fleet.redis();
    if (!redis) {
      this.#ask = host.state.keep('pace', localPace);
      return;
    }
    const script = redis.script(LUA);
    const keys = ['last', 'leases'].map((name) => redis.key('queue', name));
    this.#ask = (ask) => script.run(keys, [JSON.stringify(ask)]) as Promise<Grant>;
  }

  /** Whether turns have ended that the next `acquire` must report. */
  get hasEndedTurns(): boolean {
    return this.#ended.length > 0;
  }

  /** Up to `wanted` turns, each of which lasts until `end`, or `lease` milliseconds if this gateway dies. */
  async acquire(wanted: number, lease: number): Promise<{ turns: string[]; wait: number } | undefined> {
    const [interval, { concurrency }] = [intervalOf(this.#options), this.#options];
    const id = randomUUID();
    const [ended, unused] = [this.#ended.splice(0), this.#unused];
    this.#unused = 0;
    const ask = { id, wanted, interval, slack: SLACK_MS, concurrency, lease, unused, ended };
    const grant = await this.#ask(ask).catch(() => undefined);
    if (grant) return { turns: Array.from({ length: grant[0] }, (_, turn) => `${id} ${turn}`), wait: grant[1] };
    this.#ended.push(...ended);
    return undefined;
  }

  end(turn: string, used: boolean): void {
    this.#ended.push(turn);
    if (!used) this.#unused++;
  }
}
