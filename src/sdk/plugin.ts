import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Headers } from './headers.js';
import type { Ledger } from './ledger.js';
import type { Reply } from './reply.js';
import type { Field, Inbound, Server, Upstream } from './request.js';

export type StandardSchema<Config> = StandardSchemaV1<unknown, Config>;

export interface Plugin<Config = unknown> {
  api: 1;
  /** The YAML key and the metric label. */
  name: string;
  schema: StandardSchema<Config>;
  /** Runs for each chain entry, on each worker, and in `sluice check`. It must change nothing: see `Step.start`. */
  create(config: Config, host: Host): Step;
}

export const definePlugin = <Config>(plugin: Omit<Plugin<Config>, 'api'>): Plugin<Config> => ({ api: 1, ...plugin });

export interface Step {
  onRequest(request: Inbound): Verdict | Promise<Verdict>;
  /** The step goes live: the place for timers and connections. */
  start?(): void | Promise<void>;
  /** The step's last request has ended. */
  stop?(): void | Promise<void>;
}

/** Pass, answer now, or pass and hear how it ends. */
export type Verdict = undefined | Reply | Watcher;

/** A step that takes something returns the watcher that gives it back. The latest watcher is called first. */
export interface Watcher {
  /** The shop's head, before the client gets it. The headers may be edited. */
  onHead?(status: number, headers: Headers): void;
  /** Asks for `Outcome.body`, if it has no more than this many bytes. Read after `onHead`. */
  readonly keepBody?: number;
  /** Called exactly once, however the request ends. The client's last byte waits briefly for the promise. */
  onEnd(outcome: Outcome): void | Promise<void>;
}

export interface Outcome {
  /** Did the shop get the request? Surely not, perhaps, or it answered. */
  readonly delivery: 'unsent' | 'unknown' | 'answered';
  /** The shop's status, when it answered. */
  readonly status?: number;
  /** The server that was tried. */
  readonly server?: Server;
  /** Who broke the exchange off. A refusal is nobody's fault. */
  readonly fault?: 'client' | 'upstream' | 'gateway';
  /** The shop's whole body, if a watcher asked for it and it fitted. */
  readonly body?: Buffer;
}

export interface Clock {
  /** Milliseconds since 1970. */
  now(): number;
}

export type LogMethod = (facts: object, message: string) => void;

export interface Log {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

export interface Counter {
  add(amount: number): void;
}

/** Series are summed over all workers. Ask for one in `create`, and never put a request's data in a label. */
export interface Metrics {
  counter(name: string, help: string, labels?: Record<string, string>): Counter;
  gauge(name: string, help: string, labels: Record<string, string>, read: () => number): void;
}

/** What the gateway offers to one chain entry. */
export interface Host {
  readonly route: string;
  /** Names this chain entry, the same on every worker. */
  readonly id: string;
  readonly upstream: Upstream;
  /** The top-level `user:`, for a plugin that must know where the buyer's id travels. */
  readonly userFields: readonly string[];
  readonly ledger: Ledger;
  readonly metrics: Metrics;
  readonly clock: Clock;
  readonly log: Log;
  /** Compiles a field. A list of names is joined, and is absent when any of them is. */
  field(names: string | readonly string[]): Field;
  /** Has the whole body received before the chain runs, as any `body.*` field does. */
  collectBody(): void;
  /** An entry of `switches:`. */
  switch(name: string): { readonly on: boolean };
  /** This plugin's state on this worker under `key`. It outlives the step. */
  keep<T>(key: string, make: () => T): T;
  /** Zeroed memory that this plugin shares among all workers under `key`. Only for use in `create`. */
  shared(key: string, bytes: number): SharedArrayBuffer;
}

/** Thrown from `create`, it is reported as a mistake in the file, at the option that `path` names. */
export class OptionError extends Error {
  readonly path: readonly (string | number)[];

  constructor(message: string, ...path: (string | number)[]) {
    super(message);
    this.path = path;
  }
}
