// Node's timers and clocks, in virtual time and for the process that is running.
import { scheduler } from './scheduler.js';

/** The true time at which every round begins. */
export const EPOCH = Date.UTC(2030, 0, 1);

/** An immediate takes a little time, so that a loop of them cannot stop the clock. */
const IMMEDIATE_MS = 0.01;

class Timer {
  #process = scheduler.process;
  #event;

  constructor(action, delay) {
    Object.assign(this, { action, delay });
    this.refresh();
  }

  refresh() {
    this.close();
    this.#event = this.#process.after(this.delay, this.action);
    return this;
  }

  close() {
    if (this.#event) this.#event.isCancelled = true;
  }

  ref() {
    return this;
  }

  unref() {
    return this;
  }
}

const clear = (timer) => timer?.close();
const asInNode = (delay) => (delay >= 1 && delay < 2 ** 31 ? delay : 1);

export const TIMERS = {
  setTimeout: (action, delay, ...args) => new Timer(() => action(...args), asInNode(delay)),
  setImmediate: (action, ...args) => new Timer(() => action(...args), IMMEDIATE_MS),
  setInterval(action, delay) {
    const timer = new Timer(() => {
      timer.refresh();
      action();
    }, asInNode(delay));
    return timer;
  },
  clearTimeout: clear,
  clearImmediate: clear,
  clearInterval: clear,
};

export const TIMER_PROMISES = {
  setImmediate: () => new Promise((resolve) => TIMERS.setImmediate(resolve)),
  setTimeout: (delay, value, { signal } = {}) =>
    new Promise((resolve, reject) => {
      const abort = () => reject(new DOMException('The operation was aborted', 'AbortError'));
      if (signal?.aborted) abort();
      signal?.addEventListener('abort', abort);
      TIMERS.setTimeout(() => {
        signal?.removeEventListener('abort', abort);
        resolve(value);
      }, delay);
    }),
};

export const wallClock = () => Math.floor(EPOCH + scheduler.now + (scheduler.process?.host?.skew ?? 0));
