import type { Figures, Role } from './figures.js';

export interface Notice {
  text: string;
  /** A notice of a failure stays until it is dismissed. */
  failed: boolean;
}

/** One request that changes something. `done` is what to say when it has worked. */
interface SingleRequest {
  method: 'POST' | 'PUT' | 'DELETE';
  path: string;
  body?: object;
  done: string;
}

/** Several requests. `run` never rejects, and no two tasks of one `name` run at once. */
interface PageTask {
  name: string;
  run(): Promise<Notice>;
}

export type Action = (SingleRequest | PageTask) & {
  /** The confirmation to ask for first. `isRisky` marks one that can oversell. */
  ask?: { title: string; detail: string; yes: string; isRisky?: boolean };
};

interface State {
  figures?: Figures;
  /** When `figures` arrived, by this browser's clock. */
  heardAt: number;
  /** When the last action ended, likewise. */
  actedAt: number;
  /** Why the last poll failed. */
  failure?: string;
  token?: string;
  locked: boolean;
  /** The funnel's route; empty for all. */
  route: string;
  period: 'total' | 'last_minute';
  /** The moment that is pointed at in the traffic chart. */
  cursor?: number;
  asking?: Action;
  notice?: Notice;
  /** How far a long task has got. */
  progress?: string;
}

const current: State = { heardAt: Date.now(), actedAt: 0, locked: false, route: '', period: 'total' };

export const state: Readonly<State> = current;
export const changes = new EventTarget();

/** Draws the page again, also without a patch. */
export function update(patch: Partial<State> = {}): void {
  Object.assign(current, patch);
  changes.dispatchEvent(new Event('change'));
}

const ROLES: Role[] = ['read', 'operate', 'admin'];

/** This only decides what is shown. The gateway checks each request itself. */
export const may = (role: Role): boolean => ROLES.indexOf(state.figures?.caller.role ?? 'read') >= ROLES.indexOf(role);
