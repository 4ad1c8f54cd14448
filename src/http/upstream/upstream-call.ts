import { performance } from 'node:perf_hooks';
import type { Duplex } from 'node:stream';
import type { Request } from '../../fields/request.js';
import { type Failure, isBodiless, type Receiver, type ShopCall } from '../../pipeline/transport.js';
import { type Counter, refusal, type WaitQueueEntry } from '../../sdk/index.js';
import { relayedHeaders } from '../header-rules.js';
import type { Transfer, TransferError } from './connection.js';
import type { Pool, PooledCall } from './pool.js';
import { withPublicAddress } from './public-address.js';

const FAILURES: Record<TransferError, Failure> = {
  failed: { refusal: refusal('upstream_failed'), fault: 'upstream' },
  timed_out: { refusal: refusal('upstream_timeout'), fault: 'upstream' },
  body_aborted: { refusal: refusal('bad_request'), fault: 'client' },
};
const QUEUE_FULL: Failure = { refusal: refusal('overloaded', { retryAfter: 1 }), fault: 'gateway' };
const TOO_LATE: Failure = {
  refusal: refusal('overloaded', { retryAfter: 1, detail: 'The request waited too long, and was not sent.' }),
  fault: 'gateway',
};

const timeOut = (call: UpstreamCall) => call.onTimeout();

/** One request to one server, in either lane: its deadlines, and whether the shop may have it. */
export class UpstreamCall implements ShopCall, PooledCall {
  sent = false;
  readonly request: Request;
  readonly hasDeadline: boolean;
  readonly offersUpgrade: boolean;
  readonly #pool: Pool;
  #timer: NodeJS.Timeout;
  readonly #startedAt = performance.now();
  /** Undefined once the call has ended for the receiver. The connection may still call the handlers. */
  #receiver: Receiver | undefined;
  #queueEntry: WaitQueueEntry<PooledCall> | undefined;
  /** Undefined once the connection has finished with this call, and may have another. */
  #transfer: Transfer | undefined;
  #isAwaitingClient = false;
  #answered = false;
  /** The counter that the call adds to if it ends now. */
  #result: Counter;
  /** Whether the call is among its server's `waiting`. */
  #isWaiting: boolean;

  constructor(pool: Pool, request: Request, receiver: Receiver, timeout: number) {
    this.#pool = pool;
    this.request = request;
    this.#receiver = receiver;
    this.hasDeadline = receiver.isTooLate !== undefined;
    this.offersUpgrade = receiver.onUpgrade !== undefined;
    this.#result = pool.metrics.abandoned;
    // A streamed upload goes at the client's pace, which says nothing of the shop.
    this.#isWaiting = !request.hasBody || Boolean(request.bytes);
    if (this.#isWaiting) pool.metrics.waiting++;
    this.#timer = setTimeout(timeOut, timeout, this);
    const entry = pool.send(this);
    if (entry === 'full') queueMicrotask(() => this.#fail(QUEUE_FULL));
    else if (entry !== 'started') this.#queueEntry = entry;
  }

  resume(): void {
    if (this.#receiver) this.#transfer?.resume();
  }

  cancel(): void {
    this.#end();
    if (this.#queueEntry) this.#pool.leave(this.#queueEntry);
    const transfer = this.#transfer;
    this.#transfer = undefined;
    transfer?.abort();
  }

  onStart(transfer: Transfer): void {
    this.#transfer = transfer;
  }

  onTimeout(): void {
    // While we wait for the client's bytes, the shop is not late: the connection's deadline is in charge.
    if (this.#isAwaitingClient) this.#timer.refresh();
    else this.#fail(FAILURES.timed_out, 'no answer in time');
  }

  mayWrite(): boolean {
    if (this.#receiver && !this.#receiver.isTooLate?.()) {
      this.sent = true;
      return true;
    }
    this.#transfer = undefined;
    this.#result = this.#pool.metrics.notSent;
    const receiver = this.#end();
    if (receiver) {
      // The shop cannot act on a request whose last byte is never written, so it counts as unsent.
      this.sent = false;
      // undici may ask before the call's constructor has returned.
      queueMicrotask(() => receiver.onFailure(TOO_LATE));
    }
    return false;
  }

  onAwaitingClient(isAwaiting: boolean): void {
    this.#isAwaitingClient = isAwaiting;
    if (!isAwaiting && this.#receiver && !this.#answered) this.#timer.refresh();
  }

  onHead(status: number, lines: string[]): void {
    // An answer that changes parsers between two chunks brings a stand-in for the head that it has had.
    if (this.#answered || !this.#receiver) return;
    this.#recordLatency();
    this.#stopWaiting();
    this.#answered = true;
    this.#result = status < 500 ? this.#pool.metrics.answered : this.#pool.metrics.serverError;
    clearTimeout(this.#timer);
    const timeLeft = this.#receiver.timeLeft?.();
    if (timeLeft !== undefined)
      this.#timer = setTimeout(() => this.#fail(FAILURES.timed_out, 'no whole answer in time'), timeLeft);
    const { headers, length } = relayedHeaders(lines);
    this.#receiver.onHead(status, withPublicAddress(headers, this.request, this.#pool.origins), length);
    // A bodiless answer is complete now, even if undici later fails over a Content-Length without a body.
    if (isBodiless(this.request.method, status)) {
      this.#end()?.onComplete();
      if (status === 204 && length) this.cancel();
    }
  }

  onUpgrade(lines: string[], socket: Duplex): void {
    this.#transfer = undefined;
    this.#result = this.#pool.metrics.answered;
    const onUpgrade = this.#end()?.onUpgrade;
    socket.on('error', () => {});
    if (onUpgrade) onUpgrade(relayedHeaders(lines).headers, socket);
    else socket.destroy();
  }

  onData(chunk: Buffer): boolean {
    return this.#receiver?.onData(chunk) !== false;
  }

  onEnd(): void {
    this.#transfer = undefined;
    this.#end()?.onComplete();
  }

  onError(error: TransferError, cause?: string): void {
    // An upload whose client has failed still has its connection.
    if (error !== 'body_aborted') this.#transfer = undefined;
    this.#fail(FAILURES[error], cause);
  }

  #fail(failure: Failure, cause?: string): void {
    const receiver = this.#receiver;
    if (!receiver) return;
    const { failed, timedOut, notSent } = this.#pool.metrics;
    if (failure.fault === 'upstream') this.#result = failure === FAILURES.timed_out ? timedOut : failed;
    else if (failure === QUEUE_FULL) this.#result = notSent;
    if (failure === FAILURES.timed_out) this.#recordLatency();
    this.cancel();
    if (cause) this.#pool.logFailure({ cause });
    receiver.onFailure(failure);
  }

  #recordLatency(): void {
    if (this.#isWaiting) this.#pool.metrics.latency.observe((performance.now() - this.#startedAt) / 1000);
  }

  #stopWaiting(): void {
    if (this.#isWaiting) this.#pool.metrics.waiting--;
    this.#isWaiting = false;
  }

  #end(): Receiver | undefined {
    const receiver = this.#receiver;
    this.#receiver = undefined;
    clearTimeout(this.#timer);
    this.#stopWaiting();
    if (receiver) this.#result.add(1);
    return receiver;
  }
}
