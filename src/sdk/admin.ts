import type { z } from 'zod';

/** A route of the admin port, behind its token. It runs on the lead worker. */
export interface AdminRoute {
  readonly method: string;
  /** Such as `/v1/bans/:key`. */
  readonly path: string;
  /** `input` is the query and the JSON body as one object. What it returns is sent as JSON. */
  handle(params: Readonly<Record<string, string>>, input: unknown): unknown;
}

export interface ProblemExtras {
  headers?: Record<string, string>;
  /** More members for the body. */
  members?: object;
}

/** An admin request that fails. It is answered as `application/problem+json`. */
export class AdminProblem extends Error {
  readonly status: number;
  readonly reason: string;
  readonly extras: ProblemExtras;

  constructor(status: number, reason: string, detail: string, extras: ProblemExtras = {}) {
    super(detail);
    this.status = status;
    this.reason = reason;
    this.extras = extras;
  }
}

/** Validates an admin request's input, or answers 400. */
export function readInput<T>(schema: z.ZodType<T>, input: unknown): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const complaints = result.error.issues.map(({ path, message }) => [...path, message].join(': '));
  throw new AdminProblem(400, 'bad_request', complaints.join('; '));
}
