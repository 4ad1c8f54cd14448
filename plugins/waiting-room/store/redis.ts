import { readFileSync } from 'node:fs';
import type { SharedRedis } from 'sluice-gateway/sdk';
import {
  ANNOUNCER_LEASE_MS,
  BAN_BAR_MS,
  BATCH_SIZE,
  capacityOf,
  FORMAT,
  LANE_SPAN,
  type LineChange,
  MAX_ENTRY_MOVES,
  MAX_LANES_EVER,
  PRESENCE_MS,
  RESUME_MS,
  type RoomStore,
  RUNNING,
  SILENCE_MS,
} from './model.js';

const LUA = ['head', 'passes', 'numbers', 'admission', 'restore', 'ballot', 'exchange']
  .map((name) => readFileSync(new URL(`./lua/${name}.lua`, import.meta.url), 'utf8'))
  .join('\n');

const KEYS = [
  ...['head', 'numbers', 'addresses', 'present', 'seen', 'inside', 'ends', 'passes'],
  ...['withdrawn', 'evicted', 'tags', 'invitations', 'entries'],
];

const LIMITS = {
  batch: BATCH_SIZE,
  presence: PRESENCE_MS,
  silence: SILENCE_MS,
  resume: RESUME_MS,
  ban_bar: BAN_BAR_MS,
  entry_moves: MAX_ENTRY_MOVES,
  lease: ANNOUNCER_LEASE_MS,
  lane_span: LANE_SPAN,
  max_lanes: MAX_LANES_EVER,
};

type RoomScriptResult = [
  mark: string,
  copy: string,
  cursor: number,
  changes: string[],
  inside: number,
  numbers: number[],
  found: number[],
  bansDone: number,
  unannounced: string[],
  unannouncedEnd: number,
];

function parseChange(line: string): LineChange {
  const [first = '', second, third, fourth = ''] = line.split(' ');
  if (first === '!') return ['drawn'];
  if (first === '+') return ['entry', Number(second), third as string, fourth];
  if (first.startsWith('-')) return ['evicted', -Number(first), Number(second)];
  return ['pass', Number(first), Number(second), Number(third ?? RUNNING)];
}

/** The line that all gateways share. `line` tells it from the sale's earlier ones. */
export function redisStore(redis: SharedRedis, sale: string, line: string): RoomStore {
  const script = redis.script(LUA);
  const keys = KEYS.map((name) => redis.key(`room.${sale}`, `v${FORMAT}:${line}:${name}`));
  return {
    async exchange(report) {
      const result = await script.run(keys, [JSON.stringify({ ...report, ...LIMITS, capacity: capacityOf(report) })]);
      const [mark, copy, cursor, changes, inside, numbers, found, bansDone, unannounced, unannouncedEnd] =
        result as RoomScriptResult;
      return {
        ...{ mark: JSON.parse(mark), copy, cursor, changes: changes.map(parseChange) },
        ...{ inside, numbers, found, bansDone, unannounced: unannounced.map(parseChange), unannouncedEnd },
      };
    },
    close() {},
  };
}
