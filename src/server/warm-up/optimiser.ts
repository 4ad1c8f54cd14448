import { setFlagsFromString } from 'node:v8';
import type { SharedMemory } from '../../lib/shared-memory.js';

/** V8's flags for how much a function must have run before it is optimised. `usual` has V8's own values. */
type Thresholds = Record<'low' | 'high' | 'usual', string>;

const inTicks = (ticks: number, smallBytes: number, bytesPerTick: number) =>
  `--ticks-before-optimization=${ticks} --max-bytecode-size-for-early-opt=${smallBytes} ` +
  `--bytecode-size-allowance-per-tick=${bytesPerTick}`;

const inCalls = (maglev: number, turbofan: number) =>
  `--invocation-count-for-maglev=${maglev} --invocation-count-for-turbofan=${turbofan}`;

/** Node 20 has one optimiser. From Node 24 there is a quick one too, which is enough for an opening. */
function thresholdsOf(node: number): Thresholds | undefined {
  if (node === 20) return { low: inTicks(1, 0, 1000), high: inTicks(300, 0, 150), usual: inTicks(3, 81, 150) };
  if (node >= 24) return { low: inCalls(100, 30_000), high: inCalls(10_000, 30_000), usual: inCalls(400, 3000) };
  return undefined;
}

const THRESHOLDS = thresholdsOf(Number.parseInt(process.versions.node, 10));

function use(level: keyof Thresholds): void {
  if (THRESHOLDS) setFlagsFromString(THRESHOLDS[level]);
}

/**
 * V8 optimises a function after a few thousand calls, on threads that compete with the workers. For whatever a warm-up
 * has missed, that is in the middle of the opening, where compiling takes more time than it saves. So the threshold is
 * low during a warm-up, and high from then until the opening is over.
 */
export class OptimiserThreshold {
  /** The warm-ups that are under way on all workers, since a flag holds for the whole process. */
  readonly #warmUps: Int32Array;
  #isChanged = false;

  constructor(memory: SharedMemory) {
    this.#warmUps = new Int32Array(memory.block('warm-ups', 4));
  }

  async lowerDuring<T>(warmUp: () => Promise<T>): Promise<T> {
    this.#isChanged = true;
    Atomics.add(this.#warmUps, 0, 1);
    use('low');
    try {
      return await warmUp();
    } finally {
      if (Atomics.sub(this.#warmUps, 0, 1) === 1) use('high');
    }
  }

  restore(): void {
    if (!this.#isChanged || Atomics.load(this.#warmUps, 0) > 0) return;
    this.#isChanged = false;
    use('usual');
  }
}
