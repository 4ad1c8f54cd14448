import { isIP, type Socket } from 'node:net';
import { buildConnector } from 'undici';
import type { UpstreamConfig } from '../../config/config.js';
import { SHARED_BUFFER_READS } from '../../lib/node-internals.js';
import type { SharedMemory } from '../../lib/shared-memory.js';
import { throttleLog } from '../../lib/throttle.js';
import { type Log, type Metrics, type Server, WaitQueue, type WaitQueueEntry } from '../../sdk/index.js';
import { batch } from '../batch.js';
import { forwardedLines } from '../header-rules.js';
import { type Call, KEEP_ALIVE_MARGIN_MS, type Transfer } from './connection.js';
import { FastConnection, type FastConnectionOwner } from './fast-connection.js';
import { plainHead } from './request-head.js';
import { ServerMetrics } from './server-metrics.js';
import { ShopClient } from './shop-client.js';
import { UndiciTransfer } from './undici-transfer.js';

/** Allows for two lost SYNs, which Linux repeats after one and three seconds. */
const CONNECT_TIMEOUT_MS = 5000;

/** An answer that the fast lane hands over costs its connection, so this many calls after it go to undici. */
const CALLS_AFTER_HAND_OVER = 100;

export interface PooledCall extends Call {
  /** The call has got a connection. */
  onStart(transfer: Transfer): void;
  onTimeout(): void;
}

export interface PoolContext {
  readonly log: Log;
  readonly metrics: Metrics;
  readonly fastLane: boolean;
}

export interface UpstreamsOptions extends PoolContext {
  readonly memory: SharedMemory;
  /** Only the lead worker runs health checks and look-ups. */
  readonly lead: boolean;
}

/** With `discover`, a server's name and its address are two things. */
interface Naming {
  /** What the certificate must name, and the `Host` of a request that has none. */
  readonly url: URL;
  locate(): Promise<{ host: string; port: number }>;
  readonly found?: Server['found'];
  /** Those of the name, which all of its servers share. */
  readonly metrics?: ServerMetrics;
  /** For a pool that stands for the name itself. */
  readonly isHealthy?: () => boolean;
}

/** One worker's connections to one server. undici's own pool would bound neither its queue nor the wait in it. */
export class Pool implements Server, FastConnectionOwner {
  readonly origin: string;
  readonly address: string;
  readonly upstream: string;
  readonly timeout: number;
  readonly weight: number;
  readonly found: Server['found'];
  /** The origins of all the upstream's servers. */
  readonly origins: readonly string[];
  readonly limits: UpstreamConfig;
  readonly metrics: ServerMetrics;
  readonly logFailure: (facts: object) => void;
  readonly #url: URL;
  /** Shared by all workers. */
  readonly #unhealthy: Uint8Array;
  readonly #isHealthy: (() => boolean) | undefined;
  readonly #connect: buildConnector.connector;
  readonly #connections = new Set<FastConnection | ShopClient>();
  /** Last in, first out, so that surplus connections time out when traffic is low. */
  readonly #idleFast: FastConnection[] = [];
  readonly #idleClients: ShopClient[] = [];
  readonly #queue: WaitQueue<PooledCall>;
  #callsBeforeFastLane: number;
  #isClosed = false;
  #isDraining = false;

  constructor(
    { url: origin, address, weight }: UpstreamConfig['servers'][number],
    config: UpstreamConfig,
    health: Uint8Array,
    { log, metrics, fastLane }: PoolContext,
    naming?: Naming,
  ) {
    this.origin = origin;
    this.address = address;
    this.upstream = config.name;
    this.weight = weight;
    this.found = naming?.found;
    this.origins = [...config.servers.map(({ url }) => url), ...(naming ? [naming.url.origin] : [])];
    this.#unhealthy = health;
    this.#isHealthy = naming?.isHealthy;
    this.timeout = config.timeout;
    this.limits = config;
    this.#url = naming?.url ?? new URL(origin);
    this.#callsBeforeFastLane = fastLane ? 0 : Infinity;
    this.metrics = naming?.metrics ?? new ServerMetrics(metrics, { upstream: config.name, server: origin });
    this.#queue = new WaitQueue({ capacity: config.queue, maxWait: config.timeout }, (call) => call.onTimeout());
    this.logFailure = throttleLog((facts) => log.warn({ server: origin, ...facts }, 'upstream failed'));
    const { servername, ...tls } = config.tls ?? {};
    // Where there is another server, some of the time is saved for it.
    const hasOthers = config.servers.length > 1 || naming !== undefined;
    const byDefault = hasOthers ? Math.min(CONNECT_TIMEOUT_MS, config.timeout / 2) : config.timeout;
    const timeout = config.connect_timeout ?? Math.ceil(byDefault);
    const connect = buildConnector({ ...tls, timeout, allowH2: false, onread: SHARED_BUFFER_READS });
    // The certificate must be the configured server's. Left alone, undici checks it against the client's Host header.
    this.#connect = (options, callback) => connect({ ...options, servername }, callback);
    if (!naming) return;
    const { hostname } = naming.url;
    const name = servername ?? (isIP(hostname.replace(/^\[|\]$/g, '')) ? undefined : hostname);
    this.#connect = (options, callback) =>
      void naming.locate().then(
        ({ host, port }) => connect({ ...options, hostname: host, port: String(port), servername: name }, callback),
        (error: Error) => callback(error, null),
      );
  }

  get healthy(): boolean {
    return this.#isHealthy?.() ?? (this.#unhealthy[0] === 0 && !this.#isDraining);
  }

  set healthy(healthy: boolean) {
    this.#unhealthy[0] = healthy ? 0 : 1;
  }

  /** Starts the call now, or queues it, unless the queue is full. */
  send(call: PooledCall): 'started' | 'full' | WaitQueueEntry<PooledCall> {
    const idle = this.#idleFast.length + this.#idleClients.length;
    if (idle === 0 && this.#connections.size >= this.limits.connections) return this.#queue.join(call) ?? 'full';
    this.#start(call);
    return 'started';
  }

  leave(entry: WaitQueueEntry<PooledCall>): void {
    this.#queue.leave(entry);
  }

  giveBack(connection: FastConnection | ShopClient): void {
    if (connection instanceof FastConnection) this.#idleFast.push(connection);
    else this.#idleClients.push(connection);
    const next = this.#queue.shift();
    if (next) this.#start(next);
    else if (this.#isDraining) setImmediate(() => this.drain());
  }

  get isEmpty(): boolean {
    return this.#connections.size === 0;
  }

  /** The server has left. Requests that have it still run, and each connection closes once it is idle. */
  drain(): void {
    this.#isDraining = true;
    for (const connection of [...this.#idleFast.splice(0), ...this.#idleClients.splice(0)]) {
      this.#connections.delete(connection);
      void connection.destroy();
    }
  }

  connect(onResult: (result: Socket | Error) => void): void {
    const { host, hostname, protocol, port } = this.#url;
    const where = { host, hostname: hostname.replace(/^\[|\]$/g, ''), protocol, port };
    this.#connect(where, (error, socket) => onResult(error ?? socket));
  }

  onHandOver(): void {
    this.#callsBeforeFastLane = CALLS_AFTER_HAND_OVER;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#connections].map((connection) => connection.destroy()));
  }

  /** A client that the caller must close. */
  newClient(): ShopClient {
    return new ShopClient(this.#url.origin, this.#connect, {
      keepAliveTimeoutThreshold: KEEP_ALIVE_MARGIN_MS,
      keepAliveTimeout: this.limits.keep_alive,
      keepAliveMaxTimeout: this.limits.keep_alive,
      // `UpstreamCall` has its own timer, which also covers queueing and connecting.
      headersTimeout: 0,
      bodyTimeout: this.timeout,
      maxHeaderSize: this.limits.header_size,
    });
  }

  #start(call: PooledCall): void {
    const lines = forwardedLines(call.request, this.limits.via);
    const mayBeFast = this.#callsBeforeFastLane-- <= 0 && !call.offersUpgrade;
    const head = mayBeFast ? plainHead(call.request, lines, this.#url.host) : undefined;
    if (head !== undefined) {
      const connection = this.#idleFast.pop() ?? this.#add(new FastConnection(this), this.#idleClients);
      call.onStart(connection.send(call, head));
      return;
    }
    const client = this.#idleClients.pop() ?? this.#add(this.newClient(), this.#idleFast);
    const transfer = new UndiciTransfer(call, client, () => {
      client.answeredIn = batch.round;
      this.giveBack(client);
    });
    call.onStart(transfer);
    // A shop may close right behind its answer. An order that was written before that is seen would be in doubt.
    if (batch.round > client.answeredIn) transfer.send(lines);
    else batch.afterRound(client.answeredIn, () => transfer.send(lines));
  }

  /** In a full pool, the new connection takes the place of an idle one of the other lane. */
  #add<Kind extends FastConnection | ShopClient>(connection: Kind, others: (FastConnection | ShopClient)[]): Kind {
    const surplus = this.#connections.size >= this.limits.connections ? others.shift() : undefined;
    if (surplus) this.#connections.delete(surplus);
    void surplus?.destroy();
    this.#connections.add(connection);
    if (this.#isClosed) void connection.destroy();
    return connection;
  }
}
