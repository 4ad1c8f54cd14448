import { performance } from 'node:perf_hooks';
import type { Duplex } from 'node:stream';
import type { Request } from '../fields/request.js';
import { ByteBuffer } from '../lib/byte-buffer.js';
import { type Headers, type Outcome, type Reply, refusal, type Server } from '../sdk/index.js';
import type { RequestCounter } from '../telemetry/metric-registry.js';
import type { PipelineContext } from './context.js';
import type { Pipeline } from './pipeline.js';
import { idOf, withId } from './request-id.js';
import { type Client, type Failure, isBodiless, type Receiver, type ShopCall } from './transport.js';
import type { Watchers } from './watchers.js';

const INTERNAL_ERROR = refusal('internal_error');

/** The most servers that one request tries. It moves on only while nothing has been sent. */
const MAX_TRIES = 8;

/** With fewer milliseconds left, another try could only leave an order in doubt. */
const MIN_TIME_LEFT_MS = 50;

/** `setTimeout` fires at once for a longer delay. */
const MAX_TIMER_MS = 2 ** 31 - 1;

const isHealthy = (server: Server) => server?.healthy;

/** The exchange whose request is forwarded. exchange.ts describes the methods. */
export interface RelayOwner {
  readonly request: Request;
  readonly client: Client;
  readonly watchers: Watchers | undefined;
  answer(reply: Reply, requestCounter: RequestCounter, outcome: Outcome): void;
  send(reply: Reply, requestCounter: RequestCounter, outcome: Outcome): void;
  end(requestCounter: RequestCounter, label: string, outcome: Outcome, finish?: () => void): void;
}

/** Forwards a request, and carries the shop's answer to the client and to the watchers. */
export class Relay implements Receiver {
  readonly onUpgrade: Receiver['onUpgrade'];
  readonly isTooLate: Receiver['isTooLate'];
  readonly timeLeft: Receiver['timeLeft'];
  readonly #exchange: RelayOwner;
  readonly #requestCounter: RequestCounter;
  readonly #context: PipelineContext;
  /** By `performance.now()`. It is the same for every server that is tried. */
  readonly #deadline: number;
  #server: Server | undefined;
  #unreached: Server[] | undefined;
  #triedAt = 0;
  #latency: number | undefined;
  #call: ShopCall | undefined;
  #status: number | undefined;
  /** Body bytes still to come; Infinity without a Content-Length. */
  #remaining = Infinity;
  /** Whatever would tell the client that the answer is complete is held back until the watchers have ended. */
  #heldHead: (() => void) | undefined;
  #heldChunk: Buffer | undefined;
  /** The body so far, while a watcher wants it and it fits. */
  #kept: ByteBuffer | undefined;
  /** Set during client backpressure while the body is being kept: how many of the last kept bytes are unsent. */
  #backlog: number | undefined;
  #keepBytesLeft = 0;
  #replacement: ReturnType<Watchers['instead']>;

  constructor(exchange: RelayOwner, pipeline: Pipeline, context: PipelineContext) {
    this.#exchange = exchange;
    this.#requestCounter = pipeline.upstreamCounter;
    this.#context = context;
    this.onUpgrade =
      pipeline.websocket && exchange.client.tunnel ? (headers, shop) => this.#tunnel(headers, shop) : undefined;
    const { endBy } = exchange.request;
    const sendBy = Math.min(exchange.watchers?.sendBy ?? Infinity, endBy ?? Infinity);
    this.timeLeft =
      endBy === undefined ? undefined : () => Math.min(MAX_TIMER_MS, Math.max(0, endBy - context.clock.now()));
    this.isTooLate = sendBy === Infinity ? undefined : () => context.clock.now() >= sendBy;
    // A fallback gets no longer than the route's own upstream, since claims are timed by that.
    const timeout = Math.min(pipeline.timeout ?? Infinity, exchange.request.servers?.[0]?.timeout ?? 0);
    this.#deadline = performance.now() + Math.min(timeout, this.timeLeft?.() ?? Infinity);
  }

  start(): void {
    if (this.#context.requestIds !== 'off')
      this.#exchange.request.outgoing.set('X-Request-Id', idOf(this.#exchange.request));
    this.#try(this.#exchange.request.servers ?? []);
  }

  resume(): void {
    this.#writeBacklog();
    this.#call?.resume();
  }

  /** Once the shop may have the request, watchers still need its head, and its body if they asked for it. */
  onClientLeft(): void {
    const watched = this.#status === undefined ? this.#exchange.watchers && this.#call?.sent : this.#kept;
    if (watched) return;
    this.#call?.cancel();
    this.#exchange.end(this.#requestCounter, 'aborted', this.#outcome('client'));
  }

  onHead(status: number, headers: Headers, length: number | undefined): void {
    const { request, client, watchers } = this.#exchange;
    this.#status = status;
    this.#recordLatency();
    const failed = watchers?.head(status, headers);
    if (failed) {
      this.#call?.cancel();
      this.#exchange.answer(INTERNAL_ERROR, failed.requestCounter, this.#outcome('gateway'));
      return;
    }
    this.#remaining = isBodiless(request.method, status) ? 0 : (length ?? Infinity);
    this.#replacement = watchers?.instead(status, headers);
    this.#keepBytesLeft = watchers?.keepBody ?? 0;
    if (this.#keepBytesLeft > 0 && this.#keepBytesLeft >= (length ?? 0)) this.#kept = new ByteBuffer();

    if (this.#replacement) this.#replaceUnlessKeeping();
    else if (request.abandoned) this.onClientLeft();
    else if (this.#remaining === 0) this.#heldHead = () => client.start(status, withId(headers, request), length);
    else client.start(status, withId(headers, request), length);
  }

  onData(chunk: Buffer): boolean {
    const { request, client } = this.#exchange;
    this.#remaining -= chunk.length;
    this.#keepBytesLeft -= chunk.length;
    if (this.#keepBytesLeft < 0 || this.#remaining === 0) this.#writeBacklog();
    if (this.#keepBytesLeft < 0) this.#kept = undefined;
    this.#kept?.add(chunk);

    if (this.#replacement) this.#replaceUnlessKeeping();
    else if (request.abandoned) this.onClientLeft();
    else if (this.#remaining === 0) this.#heldChunk = chunk;
    else if (this.#backlog !== undefined) this.#backlog += chunk.length;
    else if (!client.write(chunk)) {
      // While the body is being kept it is in memory anyway, and a slow client must not hold the watchers up.
      if (!this.#kept) return false;
      this.#backlog = 0;
    }
    return true;
  }

  onComplete(): void {
    this.#writeBacklog();
    const outcome = this.#outcome(undefined, this.#kept && Buffer.from(this.#kept.peek()));
    if (this.#replace(outcome)) return;
    this.#exchange.end(this.#requestCounter, 'forwarded', outcome, () => {
      this.#heldHead?.();
      this.#exchange.client.end(this.#heldChunk);
    });
  }

  onFailure({ refusal, fault }: Failure): void {
    if (fault === 'upstream' && this.#status === undefined) {
      if (!this.#call?.sent && this.#tryNext()) return;
      this.#recordLatency();
    }
    const outcome = this.#outcome(fault);
    if (this.#replace(outcome)) return;
    if (this.#status === undefined) this.#exchange.answer(refusal, this.#requestCounter, outcome);
    else this.#exchange.end(this.#requestCounter, refusal.reason, outcome, () => this.#exchange.client.abort());
  }

  /** The exchange ends with the handshake. The tunnel belongs to the connection. */
  #tunnel(headers: Headers, shop: Duplex): void {
    const { request, client } = this.#exchange;
    this.#status = 101;
    this.#recordLatency();
    if (request.abandoned) shop.destroy();
    else client.tunnel?.(withId(headers, request), shop);
    this.#exchange.end(this.#requestCounter, 'forwarded', this.#outcome(undefined));
  }

  /** If every server fails its checks, the checks may be what is broken, so the first is tried all the same. */
  #try(servers: readonly Server[]): void {
    const { forwarder, clock } = this.#context;
    const { request } = this.#exchange;
    this.#server = servers.find(isHealthy) ?? servers[0];
    this.#triedAt = clock.now();
    request.trace?.beginShop(this.#server, request.outgoing);
    const timeout = Math.ceil(this.#deadline - performance.now());
    this.#call = forwarder.forward(request, this.#server, this, Math.max(1, timeout));
    if (!this.#call) this.onFailure({ refusal: INTERNAL_ERROR, fault: 'gateway' });
  }

  /** Returns whether there was another server, and time for it. */
  #tryNext(): boolean {
    const unreached = [...(this.#unreached ?? []), this.#server as Server];
    const others = this.#exchange.request.servers.filter((server) => !unreached.includes(server));
    if (others.length === 0 || unreached.length >= MAX_TRIES) return false;
    if (this.#deadline - performance.now() < MIN_TIME_LEFT_MS) return false;
    this.#unreached = unreached;
    this.#try(others);
    return true;
  }

  #writeBacklog(): void {
    const backlog = this.#backlog;
    if (backlog === undefined) return;
    this.#backlog = undefined;
    const { request, client } = this.#exchange;
    if (backlog && this.#kept && !request.abandoned) client.write(this.#kept.peek().subarray(-backlog));
  }

  #recordLatency(): void {
    const { hasBody, bytes } = this.#exchange.request;
    if (!hasBody || bytes) this.#latency = Math.max(0, this.#context.clock.now() - this.#triedAt);
  }

  /** An answer that the client will not get is read only for as long as a watcher wants it. */
  #replaceUnlessKeeping(): void {
    if (this.#kept || this.#remaining === 0) return;
    this.#call?.cancel();
    this.#replace(this.#outcome(undefined));
  }

  #replace(outcome: Outcome): boolean {
    const replacement = this.#replacement;
    if (replacement) this.#exchange.send(replacement.reply, replacement.layer.requestCounter, outcome);
    return replacement !== undefined;
  }

  #outcome(fault: Outcome['fault'], body?: Buffer): Outcome {
    const status = this.#status;
    const delivery = status !== undefined ? 'answered' : this.#call?.sent ? 'unknown' : 'unsent';
    return { delivery, status, server: this.#server, unreached: this.#unreached, latency: this.#latency, fault, body };
  }
}
