// Virtual time. One event runs at a time, with all the promise callbacks that follow from it, and belongs to one
// process. Processes must share no promise: they reach each other only by events.
import TinyQueue from 'tinyqueue';

const realSetImmediate = setImmediate;
/** Node runs promise callbacks between two immediates, so that one turn of the real loop can take many steps. */
const STEPS_PER_TURN = 500;

const newQueue = () => new TinyQueue([], (a, b) => a.at - b.at || a.number - b.number);
let queue = newQueue();
let scheduled = 0;

/** `now` is the true time in milliseconds since the round began, and `process` is the one that is running. */
export const scheduler = { now: 0, process: undefined };

export class Process {
  isAlive = true;
  /** What the operating system does when the process dies. */
  cleanups = new Set();
  #pauses = 0;
  #backlog = [];

  constructor(name, host) {
    this.name = name;
    this.host = host;
  }

  get isPaused() {
    return this.#pauses > 0;
  }

  /** Returns the event, which setting `isCancelled` withdraws. */
  after(delay, action) {
    return this.at(scheduler.now + delay, action);
  }

  at(time, action) {
    const event = { at: time, number: scheduled++, process: this, action, isCancelled: false };
    queue.push(event);
    return event;
  }

  /** Runs `work` in this process, for a caller in another. If this one dies first, the promise never settles. */
  call(work) {
    const caller = scheduler.process;
    return new Promise((resolve) => {
      this.after(0, async () => {
        const result = await work();
        caller.after(0, () => resolve(result));
      });
    });
  }

  /** Returns the function that resumes it. */
  pause() {
    this.#pauses++;
    return () => {
      this.#pauses--;
      for (const event of this.#backlog.splice(0)) queue.push(event);
    };
  }

  kill() {
    this.isAlive = false;
    for (const cleanup of [...this.cleanups]) cleanup();
  }

  run(event) {
    if (this.isPaused) this.#backlog.push(event);
    else event.action();
  }
}

export function resetScheduler() {
  queue = newQueue();
  scheduler.now = 0;
}

function step() {
  let event = queue.pop();
  while (event.isCancelled || !event.process.isAlive) event = queue.pop();
  scheduler.now = Math.max(scheduler.now, event.at);
  scheduler.process = event.process;
  event.process.run(event);
}

/** Runs events for as long as `goesOn`, which is asked after each, says so. */
export function runWhile(goesOn) {
  return new Promise((resolve) => {
    let [left, isOver] = [0, false];
    function next() {
      isOver ||= !goesOn();
      if (--left === 0) isOver ? resolve() : plan();
      if (!isOver) step();
    }
    function plan() {
      for (; left < STEPS_PER_TURN; left++) realSetImmediate(next);
    }
    plan();
  });
}
