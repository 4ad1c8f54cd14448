import type { IncomingMessage } from 'node:http';
import type { AdminCall, AdminCaller, AdminChange, AdminProblem, AdminRouteSpec } from '../../sdk/admin.js';
import type { NewAuditEntry } from './entry.js';

/** The war room and the commands name themselves in a header. */
export function viaOf({ headers }: IncomingMessage): NewAuditEntry['via'] {
  const via = headers['sluice-via'];
  return via === 'page' || via === 'command' ? via : 'api';
}

/** One request to an admin route, which collects what its handler says of the change. */
export class AuditedCall implements AdminCall {
  readonly caller: AdminCaller;
  readonly #route: AdminRouteSpec;
  readonly #via: NewAuditEntry['via'];
  #change: AdminChange | undefined;

  constructor(route: AdminRouteSpec, caller: AdminCaller, message: IncomingMessage) {
    this.caller = caller;
    this.#route = route;
    this.#via = viaOf(message);
    this.#change = route.method === 'GET' ? undefined : {};
  }

  changed = (change: AdminChange): void => {
    this.#change = { ...this.#change, ...change };
  };

  unchanged = (): void => {
    this.#change = undefined;
  };

  /** Undefined if nothing has changed. After a 5xx that is not known, so it has an entry. */
  entry(problem?: AdminProblem): NewAuditEntry | undefined {
    const change = this.#change;
    if (!change || (problem && problem.status < 500 && change.after === undefined)) return undefined;
    const { method, path, routine } = this.#route;
    const { target, before, after } = change;
    return {
      ...{ who: this.caller.name, role: this.caller.role, via: this.#via },
      // The path's pattern, since its parameters may be buyers' ids.
      action: `${method} ${path}`,
      ...{ ok: !problem, error: problem?.reason, target, before, after },
      ...(routine && this.#via === 'api' && { routine: true }),
    };
  }
}
