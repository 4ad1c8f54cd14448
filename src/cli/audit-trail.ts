import { hostname, userInfo } from 'node:os';
import { AuditLog, type AuditPlace } from '../admin/audit/log.js';
import type { AdminChange } from '../sdk/admin.js';

/** A command that changes thousands of sales must not push the rest out of the log. */
const MAX_ENTRIES_BEFORE_ROUTINE = 100;

function userName(): string {
  try {
    return process.env.SUDO_USER || userInfo().username;
  } catch {
    // A container may run as a user that has no name.
    return `uid ${process.getuid?.()}`;
  }
}

const ignore = () => {};

/** The audit log for a command. It says only what is lost, since an entry that waits in `state_dir` is safe. */
export const openAuditLog = (place: AuditPlace): AuditLog =>
  new AuditLog(place, hostname, {
    ...{ debug: ignore, info: ignore, warn: ignore },
    error: (facts, message) => console.error(`warning: ${message}: ${JSON.stringify(facts)}`),
  });

/** Records the changes that one command makes straight in the store. Recording waits for nothing; `close` does. */
export class AuditTrail {
  readonly #log: AuditLog;
  readonly #action: string;
  #count = 0;

  /** `action` is such as `sluice sale pause`. */
  constructor(place: AuditPlace, action: string) {
    this.#log = openAuditLog(place);
    this.#action = action;
  }

  /** With `error`, the change was tried, and may have been made in part. */
  record(change: AdminChange, error?: string): void {
    this.#log.record({
      ...{ who: userName(), role: null, via: 'command', action: this.#action, ok: error === undefined, error },
      ...change,
      ...(++this.#count > MAX_ENTRIES_BEFORE_ROUTINE && { routine: true }),
    });
  }

  close(): Promise<void> {
    return this.#log.close();
  }
}
