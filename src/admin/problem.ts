export interface Extras {
  headers?: Record<string, string>;
  /** More members for the body. */
  members?: object;
}

/** An admin request that fails. It is answered as `application/problem+json`. */
export class Problem extends Error {
  readonly status: number;
  readonly reason: string;
  readonly extras: Extras;

  constructor(status: number, reason: string, detail: string, extras: Extras = {}) {
    super(detail);
    this.status = status;
    this.reason = reason;
    this.extras = extras;
  }
}
