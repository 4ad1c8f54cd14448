import type { Task } from '../lib/task-scope.js';
import type { AdminRoute } from './admin.js';
import type { Bans } from './bans.js';
import type { Brokers } from './brokers.js';
import type { Buyers } from './buyers.js';
import type { CookieWriter } from './cookies.js';
import type { Fleet, Keyring } from './fleet.js';
import type { Headers, ReadonlyHeaders } from './headers.js';
import type { Ledger } from './host-ledger.js';
import type { IdList } from './id-list.js';
import type { Pages } from './pages/pages.js';
import type { Refusal, Reply } from './reply.js';
import type { Field, Inbound, Server, Upstream } from './request.js';
import type { AnswerClassifier, Conditions, Rules } from './rules.js';
import type { Screen } from './screen.js';
import type { StepApi } from './step.js';
import type { Clock, Log, Metrics } from './telemetry.js';
import type { Outcome } from './watcher.js';

/** What the gateway offers to one chain entry. Most plugins need only the members that are not in a group. */
export interface HostApi {
  /** The route's name. */
  readonly route: string;
  /** Names this chain entry, the same on every worker. */
  readonly id: string;
  readonly log: Log;
  readonly clock: Clock;
  readonly metrics: Metrics;
  /** Compiles a field, such as `cookie.sid`. Call it in `create`. A list of names is joined, and is absent when any is. */
  field(names: string | readonly string[]): Field;
  /** Sends a request of the plugin's own to the shop, at most once. It rejects only for a header that is invalid. */
  send(subrequest: Subrequest): Promise<SubrequestResult>;
  /**
   * Runs a task that the step owns: not before the step is activated, and not at all once it is closed. A rejection is
   * logged. Closing the step aborts the task's signal, and waits for the task.
   */
  background(task: Task): void;

  readonly fields: HostFields;
  readonly shop: HostShop;
  readonly state: HostState;
  readonly gateway: HostGateway;
  /** Who is buying. */
  readonly buyers: Buyers;
  /** The sales and their claims. */
  readonly ledger: Ledger;
  /** State that all gateways share. */
  readonly fleet: Fleet;
  /** RabbitMQ and Kafka. */
  readonly brokers: Brokers;
  /** The look and the languages of pages for browsers. */
  readonly pages: Pages;
}

/** More ways to read a request. Call them in `create`. */
export interface HostFields {
  /** The top-level `user:`, for a plugin that must know where the buyer's id travels. */
  readonly userFields: readonly string[];
  /** Compiles one value that may be in any of these fields, or under the same name in the query or the body. They must agree. */
  places(names: readonly string[]): Field;
  /** Compiles conditions like those of `match.where`. */
  where(conditions: Conditions): (request: Inbound) => boolean;
  /** Compiles a reader of every id that a request has by `user:`, and not only the first. */
  userIds(): (request: Inbound) => string[];
  /** Compiles a reader of the requests that a batch carries. Fields and conditions read them like any other request. */
  batch(shape: BatchShape): (request: Inbound) => Inbound[];
  /**
   * Compiles a reader of a message that a request encloses, such as a decrypted one. Fields read the result's body as
   * `message`, or without one as the request's own body. They find its headers, but no query or path parameters.
   */
  enclosed(): (request: Inbound, message?: object) => Inbound;
  /** Makes the route receive the whole body before its chain runs, as any `body.*` field does. */
  collectBody(): void;
}

/** Where a body has a list of requests. */
export interface BatchShape {
  /** A field such as `body.requests`. */
  readonly list: string;
  /** The keys of each request's method, path with query, and body. */
  readonly method: string;
  readonly path: string;
  readonly body: string;
}

/** The shop's servers, and ways to read its answers. */
export interface HostShop {
  /** The route's upstream. */
  readonly upstream: Upstream;
  /** Another entry of `upstreams:`. A step sends a request there by setting `request.servers`. */
  upstreamNamed(name: string): Upstream;
  /**
   * The longest that `host.send` waits for an answer's head: the longest `timeout` of the route's upstream and of those
   * that its steps have asked for by name. It is final once every step has been created.
   */
  readonly sendTimeout: number;
  /** Compiles `success:`, `failure:` and `sold_out:` rules. */
  classifier(rules: Rules): AnswerClassifier;
  /** Compiles a reader of the id that a shop's answer gives the buyer, as a login does. */
  newUser(): (answer: ReadonlyHeaders) => string | undefined;
}

/** Where a plugin keeps its state. Keys are private to the plugin, and common to all of its chain entries. */
export interface HostState {
  /** A value on this worker, made on first use. It survives a reload if the new `create` asks for it again. */
  keep<T>(key: string, make: () => T): T;
  /** The same, but made anew for each reload. */
  perConfig<T>(key: string, make: () => T): T;
  /** Zeroed memory that all workers share. Only for use in `create`. */
  shared(key: string, bytes: number): SharedArrayBuffer;
  /** `state_dir`, for files that must outlive the process. Read it in `prepare`, and write from `activate` on. */
  readonly dir: string;
  /** Signs and encrypts state that leaves the gateway, as in a cookie. */
  keyring(purpose: string): Keyring;
}

/** The rest of the gateway. Call these in `create`. */
export interface HostGateway {
  /** The config file's folder, to which its paths are relative. */
  readonly configDir: string;
  /** Writes a plugin's own cookies as the top-level `cookies` asks. */
  readonly cookies: CookieWriter;
  /** Serves `/.sluice/NAME` and all below it. Handlers with one name are asked in turn, until one has a reply. */
  endpoint(name: string, onRequest: (request: Inbound) => Reply | undefined | Promise<Reply | undefined>): void;
  /** Adds a route to the admin port. Of several with one method and path, the first serves. */
  admin(route: AdminRoute): void;
  /** Reads buyers' ids from a plain list or a CSV file, relative to the config. Call it in `prepare`. */
  readIds(file: string, column?: string): Promise<IdList>;
  routeNamed(name: string): RouteHandle;
  /** Compiles a run of the steps before this one, such as `block` and limits, for requests that came another way. */
  screen(): Screen;
  /** Whether `Step.hasJoined` holds for a later step of this chain. Call it for a request, and not in `create`. */
  hasJoined(request: Inbound): boolean;
  /** The bans of all routes' steps. Use its members from `activate` on. */
  readonly bans: Bans;
  /** An entry of `switches:`. */
  switch(name: string): { readonly on: boolean };
}

/** A route of the config, as a step of another sees it. */
export interface RouteHandle {
  /** Whether a request would match it, were no other route before it. */
  readonly suits: (request: Inbound) => boolean;
  /** Adds a step to the end of its chain. Only for use in `create`. */
  append(step: StepApi): void;
}

/** A request that a plugin sends to the shop. */
export interface Subrequest {
  /** `GET` by default. */
  readonly method?: string;
  /** The path and query. */
  readonly target: string;
  readonly headers?: ReadonlyHeaders | Readonly<Record<string, string>>;
  readonly body?: Buffer | string;
  /** The client on whose behalf it goes, and the other end of that client's connection. */
  readonly ip?: string;
  readonly peer?: string;
  /** What the field `user` reads. Left out, it is read from the subrequest. */
  readonly user?: string;
  /** Goes straight there. Left out, the route's steps with `chain.choosesServer` run, and may refuse. */
  readonly server?: Server;
  /** A larger answer is cut off, and has no `body`. 1 MB by default. */
  readonly keepBody?: number;
  /** As `Watcher.sendBy`. */
  readonly sendBy?: number;
  /** The time by `Host.clock` at which the exchange is cut off, even in the middle of the answer's body. */
  readonly endBy?: number;
}

export interface SubrequestResult extends Outcome {
  /** The shop's, when it answered. */
  readonly headers: Headers | undefined;
  /** What a client would have been told in place of an answer. */
  readonly refusal: Refusal | undefined;
}
