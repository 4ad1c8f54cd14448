import { deepStrictEqual, ok } from 'node:assert';
import { join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { EmbeddedRoomStore } from '../../../dist/plugins/waiting-room/store/embedded/store.js';
import { redisStore } from '../../../dist/plugins/waiting-room/store/redis.js';
import { Shuffle } from '../../../dist/src/sdk/index.js';
import { startRedis } from '../../support/redis.js';
import { scratchFolder } from '../../support/scratch.js';
import { manualClock, tally } from '../../support/wait.js';

const upTo = (count) => Array.from({ length: count }, (_, index) => index + 1);

t.test('a raffle of any size gives every place to exactly one number', async (t) => {
  const isShuffle = (size, seed) => {
    const raffle = new Shuffle(size, seed);
    const places = upTo(size + 2).map((number) => raffle.placeOf(number));
    const last = places.at(-1);
    return last === size + 2 && places.sort((a, b) => a - b).every((place, index) => place === index + 1);
  };
  t.has(fc.check(fc.property(fc.nat(500), fc.string(), isShuffle), { seed: 9 }), { failed: false });
});

/** Pearson's statistic, for `kinds` values that should be equally likely. */
function unevenness(values, kinds) {
  const counts = Object.values(tally(values));
  return (kinds * counts.reduce((sum, count) => sum + count ** 2, 0)) / values.length - values.length;
}

// The bounds are what chance exceeds once in a thousand, for 23 and 99 degrees of freedom.
t.test('every order is as likely as any other, and coming first is no help', async (t) => {
  const orders = upTo(2400).map((seed) => {
    const raffle = new Shuffle(4, `seed ${seed}`);
    return upTo(4).map((number) => raffle.placeOf(number));
  });
  t.ok(unevenness(orders, 24) < 49.7);
  const percentiles = upTo(40).flatMap((seed) => {
    const raffle = new Shuffle(50_000, `seed ${seed}`);
    return upTo(500).map((number) => Math.ceil(raffle.placeOf(number) / 500));
  });
  t.ok(unevenness(percentiles, 100) < 148.2);
});

const SPAN = 10_000_000;
const lane = (name, priority, weight) => ({ name, priority, weight });
const LANES = [
  [lane('general', 0, 1)],
  [lane('gold', 1, 1), lane('general', 0, 1)],
  [lane('gold', 0, 3), lane('press', 0, 2), lane('general', 0, 5)],
];

const small = fc.integer({ min: 1, max: 14 });
const few = (item, maxLength) => fc.array(item, { maxLength });
const rarely = (item) => fc.oneof({ weight: 4, arbitrary: fc.constant([]) }, { weight: 1, arbitrary: few(item, 2) });

const room = fc.record({
  lead: fc.constantFrom(0, 3000, 12_000),
  per_address: fc.constantFrom(0, 0, 3),
  lanes: fc.constantFrom(...LANES),
  invitation_only: fc.constantFrom(false, false, true),
  isBallot: fc.constantFrom(false, false, true),
});

/** Small numbers stand for buyers, and pick from the numbers that have been handed out. */
const step = fc.record({
  wait: fc.constantFrom(0, 250, 250, 1000, 1000, 4000, 6000, 16_000),
  available: fc.nat(4),
  rate: fc.constantFrom(0.5, 2, 50),
  moves: rarely(fc.oneof(fc.tuple(small, small), fc.tuple(small, small, small))),
  joins: few(fc.tuple(small, fc.nat(2), fc.nat(3), fc.constantFrom('spent', 'spent', 'replaces'), fc.nat(3)), 4),
  seen: few(small, 8),
  bought: rarely(small),
  evictions: rarely(small),
  dropped: rarely(small),
  bans: rarely(fc.nat(9)),
  knows: fc.constantFrom(true, true, true, true, true, false),
  hasAllLanes: fc.constantFrom(true, true, true, true, true, false),
  announcer: fc.constantFrom('one', 'one', 'two'),
});

/** `numbers` has each buyer's latest number, which stands for their place too. */
function reportOf({ lead, isBallot, lanes, ...terms }, step, last, numbers, now) {
  const { available, rate, knows, announcer } = step;
  const known = knows ? last.mark : undefined;
  const given = [...numbers.values()];
  const pick = (choices) => (given.length > 0 ? choices.map((choice) => given[choice % given.length]) : []);
  const isReached = (place) => place % SPAN <= last.mark.lanes[Math.floor(place / SPAN)].served;
  const joinOf = ([id, address, laneIndex, former, invitation]) => {
    const number = numbers.get(`b${id}`) ?? 0;
    return {
      ...{ buyer: `b${id}`, address: `a${address}`, tags: [`t${id}`, `t${address}x`], lane: lanes[laneIndex]?.name },
      [former]: former === 'spent' ? [number, number] : number,
      invitation: invitation > 1 ? [`i${invitation}`, invitation - 1] : undefined,
      entry: isBallot ? `e${id}` : undefined,
    };
  };
  const draw = { seed: 'drawn', dropped: pick(step.dropped) };
  return {
    ...{ ...terms, skip_rate: 3, reach: 6, grace: 2000, pass: 5000, lanes: step.hasAllLanes ? lanes : LANES[0] },
    ...{ now, rate, available, allowed: available && available + 1, out: available === 0 },
    ...{ nonce: 'ab'.repeat(22), known, copy: last.copy, cursor: last.cursor, restored: [] },
    moves: step.moves.map((pair) => pair.map((id) => `b${id}`)),
    joins: step.joins.map(joinOf),
    lookups: ['b1', 'b2'],
    seen: [...new Set(pick(step.seen))],
    bought: pick(step.bought).flatMap((place) => (isReached(place) ? [[place, now + 9000]] : [])),
    evictions: pick(step.evictions).map((number) => [number, now + 3000]),
    dropped: pick(step.dropped),
    bans: step.bans.map((id) => (id < 3 ? `t${id}x` : `t${id}`)),
    ballot: isBallot ? { entries: 0, draw, announcer, announced: last.unannouncedEnd } : undefined,
  };
}

const kindOf = ([kind, , , state]) => (kind === 'pass' ? `pass ${Math.min(state, 1)}` : kind);
const admittedIn = (mark) => mark?.lanes.reduce((sum, { admitted }) => sum + admitted, 0) ?? 0;

t.test('Redis and the embedded store give the same answers, and never let in more than they may', async (t) => {
  const redis = await startRedis(t);
  const folder = scratchFolder(t);
  const script = (lua) => ({ run: (keys, args) => redis.call('EVAL', lua, keys.length, ...keys, ...args) });
  const compared = [];
  let runs = 0;

  async function agree(terms, steps) {
    const clock = manualClock();
    const name = `run${runs++}`;
    const shared = redisStore({ script, key: (group, key) => `${group}:${key}` }, name, '0');
    const embedded = await EmbeddedRoomStore.open(join(folder, name), clock);
    const closes_at = clock.now() + terms.lead;
    const numbers = new Map();
    let last = { mark: undefined, copy: '', cursor: 0, unannouncedEnd: 0 };
    try {
      for (const step of steps) {
        clock.advance(step.wait);
        const report = { ...reportOf(terms, step, last, numbers, clock.now()), closes_at };
        const result = await shared.exchange(report);
        deepStrictEqual(await embedded.exchange(report), result);
        const admitted = admittedIn(result.mark) - admittedIn(last.mark);
        const allowed = result.mark.round > 1 ? report.available : report.allowed;
        ok(
          admitted === 0 || (result.inside <= allowed && admitted <= Math.max(1, step.rate) && report.now >= closes_at),
        );
        ok(!report.out || result.inside === 0);
        for (const [index, number] of result.numbers.entries()) {
          if (number > 0) numbers.set(report.joins[index].buyer, number);
          else compared.push(`refusal ${number}`);
        }
        compared.push(...result.changes.map(kindOf));
        last = result;
      }
    } finally {
      embedded.close();
    }
  }
  const steps = fc.array(step, { minLength: 20, maxLength: 40 });
  await fc.assert(fc.asyncProperty(room, steps, agree), { seed: 9 });
  const counts = tally(compared);
  const kinds = [
    'pass 0',
    'pass 1',
    'pass -1',
    'pass -2',
    'evicted',
    'entry',
    'drawn',
    'refusal -1',
    'refusal -3',
    'refusal -4',
  ];
  for (const kind of kinds) t.ok(counts[kind] > 10, `${kind} was compared ${counts[kind]} times`);
});
