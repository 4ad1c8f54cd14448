import { type Context, createContext, Script } from 'node:vm';

export class TimeoutError extends Error {}

/** `setting` is the name of the option that sets the time, if there is one. */
function timeoutError(milliseconds: number, setting: string | undefined): TimeoutError {
  return new TimeoutError(
    setting
      ? `it did not finish within ${milliseconds / 1000}s (${setting})`
      : `it did not answer within ${milliseconds} ms`,
  );
}

/** Settles as `work` does, or rejects if `signal` is aborted first. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const onAbort = () => reject(signal.reason);
    signal.addEventListener('abort', onAbort);
    if (signal.aborted) onAbort();
    work.finally(() => signal.removeEventListener('abort', onAbort)).then(resolve, reject);
  });
}

/**
 * Settles as `work` does, or rejects with a `TimeoutError` if that takes longer. Sockets are read once more before it
 * gives up, so a reply that arrived while the event loop was busy still counts.
 */
export function within<T>(
  milliseconds: number,
  work: Promise<T>,
  { setting, signal }: { setting?: string; signal?: AbortSignal } = {},
): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = () => reject(timeoutError(milliseconds, setting));
    const timer = setTimeout(() => setImmediate(giveUp), milliseconds);
    unlessAborted(work, signal).then(
      (value) => {
        clearTimeout(timer);
        resolve(value);
      },
      (error) => {
        clearTimeout(timer);
        reject(error);
      },
    );
  });
}

const CALL = new Script('call()');
let context: Context | undefined;

/** Cuts off a synchronous call that runs for too long, such as an endless loop. No timer could. */
export function callWithin<T>(milliseconds: number, call: () => T, setting: string): T {
  context ??= createContext();
  context.call = call;
  try {
    return CALL.runInContext(context, { timeout: Math.ceil(milliseconds), displayErrors: false });
  } catch (error) {
    const timedOut = (error as NodeJS.ErrnoException | undefined)?.code === 'ERR_SCRIPT_EXECUTION_TIMEOUT';
    throw timedOut ? timeoutError(milliseconds, setting) : error;
  } finally {
    context.call = undefined;
  }
}
