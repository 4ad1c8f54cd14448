import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, Socket } from 'node:net';
import { TLSSocket, type TLSSocketOptions } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import type { Config, Limits } from '../../config/config.js';
import type { Address } from '../../config/schemas.js';
import {
  acceptHandles,
  descriptorOf,
  HIGH_WATER_MARK,
  remoteAddressOf,
  socketOn,
  type TcpHandle,
} from '../../lib/node-internals.js';
import type { SharedMemory } from '../../lib/shared-memory.js';
import type { Dispatcher } from '../../pipeline/dispatcher.js';
import { type Log, type Metrics, refusal } from '../../sdk/index.js';
import { batch } from '../batch.js';
import { addressResolverFor } from './client-address.js';
import { Connection } from './connection.js';
import { FastLane } from './fast-lane.js';
import { GeneralLane } from './general-lane.js';
import type { Http2Lane } from './http2/lane.js';
import { LaneContext, type StreamLane } from './lane-context.js';
import type { ProxyHeaderReader } from './proxy-protocol/reader.js';
import { encodeLastReply } from './wire.js';

/** The kernel lowers this to its own limit, net.core.somaxconn. */
const BACKLOG = 65_535;
const DRAIN_SWEEP_MS = 50;

const TOO_MANY_CONNECTIONS = refusal('overloaded', { retryAfter: 1 });

const ignore = () => {};

const asStream = (accepted: TcpHandle | Socket) => (accepted instanceof Socket ? accepted : socketOn(accepted));

function secured(plain: Socket, { context, contextFor }: NonNullable<Config['tls']>, offersHttp2: boolean): TLSSocket {
  const options: TLSSocketOptions & { highWaterMark: number } = {
    isServer: true,
    secureContext: context,
    SNICallback: contextFor && ((host, done) => done(null, contextFor(host))),
    ALPNProtocols: offersHttp2 ? ['h2', 'http/1.1'] : ['http/1.1'],
    highWaterMark: HIGH_WATER_MARK,
  };
  return new TLSSocket(plain.on('error', ignore), options);
}

interface ListenerOptions {
  readonly memory: SharedMemory;
  readonly metrics: Metrics;
  readonly log: Log;
}

/** One worker's share of the public port. */
export class Listener {
  readonly #server: Server;
  readonly #context: LaneContext;
  readonly #metrics: Metrics;
  readonly #log: Log;
  /** Takes the connections that the fast lane does not. */
  #nextLane: StreamLane;
  #http2: Http2Lane | undefined;
  #proxyHeaders: ProxyHeaderReader | undefined;
  /** Not a Set, whose outgrown tables would keep closed connections alive until a full garbage collection. */
  readonly #connections: Connection[] = [];
  /** Open connections on all workers. */
  readonly #total: Int32Array;
  #config: Config;
  #sweeper: NodeJS.Timeout | undefined;

  constructor(config: Config, dispatcher: Dispatcher, { memory, metrics, log }: ListenerOptions) {
    this.#config = config;
    this.#context = new LaneContext(dispatcher, addressResolverFor(config));
    this.#metrics = metrics;
    this.#log = log;
    this.#nextLane = new GeneralLane(this.#context, !config.fastLane);
    this.#total = new Int32Array(memory.block('connections', 4));
    this.#server = createServer({ highWaterMark: HIGH_WATER_MARK, noDelay: true });
    this.#server.on('connection', (socket) => this.#onConnection(socket, socket.remoteAddress ?? ''));
    metrics.gauge('sluice_connections', 'Open client connections.', {}, () => this.connections);
  }

  get connections(): number {
    return this.#connections.length + (this.#proxyHeaders?.waiting ?? 0);
  }

  get address(): AddressInfo {
    return this.#server.address() as AddressInfo;
  }

  /** For other threads to listen on. */
  get descriptor(): number {
    return descriptorOf(this.#server);
  }

  /** `usesHandles` is the result of `handlesWork()`. If false, connections come through Node's public API. */
  async listen(where: Address | { fd: number }, usesHandles: boolean): Promise<void> {
    await this.#loadProtocols();
    await once(this.#server.listen({ ...where, backlog: BACKLOG }, BACKLOG), 'listening');
    if (usesHandles) acceptHandles(this.#server, (handle) => this.#onConnection(handle, remoteAddressOf(handle)));
    this.#server.on('error', this.#context.dispatcher.context.onError);
    this.#sweepByLimits();
  }

  /** From now on, each new request goes by this config, on old connections too. */
  adopt(config: Config, dispatcher: Dispatcher): void {
    const old = this.#config;
    const context = this.#context;
    this.#config = config;
    context.dispatcher = dispatcher;
    if (!isDeepStrictEqual(old.limits, config.limits)) this.#sweepByLimits();
    if (isDeepStrictEqual(old.trustedProxies, config.trustedProxies) && old.clientIpHeader === config.clientIpHeader)
      return;
    context.addresses = addressResolverFor(config);
    for (const connection of this.#connections) connection.peer = context.addresses.peer(connection.peer.ip);
  }

  /** Closes the port at once. Each open connection closes after its next answer, or as soon as it is quiet. */
  stopAccepting(): void {
    this.#context.draining = true;
    this.#server.close();
    this.#sweepEvery(DRAIN_SWEEP_MS);
  }

  close(): void {
    clearInterval(this.#sweeper);
    this.#proxyHeaders?.close();
    for (const { socket } of this.#connections) socket.destroy();
  }

  get #limits(): Limits {
    return this.#config.limits;
  }

  async #loadProtocols(): Promise<void> {
    if (this.#config.http2) {
      const { Http2Lane } = await import('./http2/lane.js');
      this.#http2 = new Http2Lane(this.#context, this.#nextLane, this.#metrics);
      this.#nextLane = this.#http2;
    }
    if (this.#config.proxyProtocol) {
      const { ProxyHeaderReader } = await import('./proxy-protocol/reader.js');
      this.#proxyHeaders = new ProxyHeaderReader(this.#metrics, this.#log);
    }
  }

  #onConnection(accepted: TcpHandle | Socket, remoteAddress: string): void {
    const reader = this.#proxyHeaders;
    if (!reader || !this.#context.addresses.peer(remoteAddress).trusted) {
      this.#accept(accepted, remoteAddress);
      return;
    }
    const socket = asStream(accepted);
    if (reader.waiting >= this.#limits.connections) socket.destroy();
    else reader.read(socket, remoteAddress, (client) => this.#accept(socket, client));
  }

  #accept(accepted: TcpHandle | Socket, remoteAddress: string): void {
    const { tls, fastLane, http2 } = this.#config;
    batch.onAccept();
    const others = Atomics.add(this.#total, 0, 1);
    const isRefused = others >= this.#limits.connections;
    const plain = fastLane && !isRefused ? accepted : asStream(accepted);
    // The refusal below is written in HTTP/1.1.
    const source = tls ? secured(asStream(plain), tls, http2 && !isRefused) : plain;
    const connection = new Connection(source, this.#context.addresses.peer(remoteAddress), !!tls, this.#onClosed);
    connection.index = this.#connections.push(connection) - 1;

    if (isRefused) {
      connection.close(encodeLastReply(this.#context.dispatcher.refuse(TOO_MANY_CONNECTIONS)));
      // A refused connection lingers like any other, up to twice the connection limit.
      if (others >= 2 * this.#limits.connections) connection.stream.destroySoon();
    } else if (fastLane) {
      new FastLane(connection, this.#context, this.#nextLane);
    } else {
      this.#nextLane.adopt(connection, true);
    }
  }

  readonly #onClosed = (connection: Connection): void => {
    Atomics.sub(this.#total, 0, 1);
    const last = this.#connections.pop() as Connection;
    if (last === connection) return;
    last.index = connection.index;
    this.#connections[last.index] = last;
  };

  #sweepByLimits(): void {
    this.#sweepEvery(Math.min(1000, this.#limits.request_time / 4, this.#limits.idle_time / 4));
  }

  #sweepEvery(interval: number): void {
    clearInterval(this.#sweeper);
    // Even a late sweep counts as one interval, so that clients do not time out because this worker was busy.
    this.#sweeper = setInterval(() => {
      this.#http2?.sweep(interval, this.#limits);
      for (const connection of this.#connections) {
        if (connection.isOverdue(interval, this.#limits, this.#context.draining)) connection.socket.destroy();
      }
    }, interval);
  }
}
