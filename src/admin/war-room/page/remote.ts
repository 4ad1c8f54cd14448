import { call, whyNot } from './api.js';
import { state, update } from './state.js';

export interface RemoteAnswer<Value> {
  /** The last that was read. It stays after a failure. */
  value?: Value;
  failure?: string;
}

/** The answer to a GET that a view asks for whenever it is drawn, so that nothing is read for a view that is not shown. */
export class Remote<Value> {
  readonly #timeoutMs: number | undefined;
  #reading: (RemoteAnswer<Value> & { path: string; readFor?: string; isBusy?: boolean }) | undefined;

  constructor(timeoutMs?: number) {
    this.#timeoutMs = timeoutMs;
  }

  /** Reads again after an action, or when `version` is new. By default, and after a failure, that is with each poll. */
  get(path: string, version: unknown = state.heardAt): RemoteAnswer<Value> {
    if (this.#reading?.path !== path) this.#reading = { path };
    const reading = this.#reading;
    const wanted = `${state.actedAt} ${reading.failure ? state.heardAt : version}`;
    if (reading.isBusy || reading.readFor === wanted) return reading;
    Object.assign(reading, { isBusy: true, readFor: wanted });
    void call<Value>('GET', path, undefined, this.#timeoutMs)
      .then(
        (value) => ({ value, failure: undefined }),
        (error: unknown) => ({ failure: whyNot(error) }),
      )
      .then((answer) => {
        Object.assign(reading, answer, { isBusy: false });
        update();
      });
    return reading;
  }
}
