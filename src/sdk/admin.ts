import type { z } from 'zod';

/** Each role may do all that those before it may. */
export const ADMIN_ROLES = ['read', 'operate', 'admin'] as const;

export type AdminRole = (typeof ADMIN_ROLES)[number];

/** Whose token a request came with. */
export interface AdminCaller {
  readonly name: string;
  readonly role: AdminRole;
}

/** What the audit log keeps of a change. Any role can read it, so it must hold no secret and no buyer's own id. */
export interface AdminChange {
  /** What was changed, such as `sale phone`. */
  readonly target?: string;
  /** JSON values. Null stands for a thing that did not exist. */
  readonly before?: unknown;
  readonly after?: unknown;
}

/** One request to an admin route. Unless it is a GET or fails, it enters the audit log, whatever its handler says. */
export interface AdminCall {
  readonly caller: AdminCaller;
  /** Describes the change for the audit log, in one call or several. One with `after` counts even if the request fails. */
  changed(change: AdminChange): void;
  /** Keeps a request that changed nothing, such as a dry run, out of the audit log. */
  unchanged(): void;
}

/** What the admin port needs to guard a route, and to describe it in `/v1/openapi.json`. */
export interface AdminRouteSpec {
  readonly method: string;
  /** Such as `/v1/bans/:key`. */
  readonly path: string;
  /** The least role that may call it. The default is `read` for a GET, and `operate` otherwise. */
  readonly role?: AdminRole;
  /** Set it if programs may call the route for every order. The audit log then keeps their entries apart from the others. */
  readonly routine?: boolean;
  readonly summary?: string;
  /** The schemas only describe the route. Its handler validates the input, with `readInput`. */
  readonly query?: z.ZodObject;
  readonly body?: z.ZodType;
  readonly answer?: z.ZodType;
}

/** A route of the admin port, behind its tokens. It runs on the lead worker. */
export interface AdminRoute extends AdminRouteSpec {
  /** `input` is the query and the JSON body as one object. What it returns is sent as JSON. */
  handle(params: Readonly<Record<string, string>>, input: unknown, call: AdminCall): unknown;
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
