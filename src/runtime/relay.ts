import { type Headers, type Outcome, refusal, type Server } from '../sdk/index.js';
import type { Exchange } from './exchange.js';
import type { Tally } from './meters.js';
import { type Call, type Failure, type Forwarder, isBodiless, type Receiver } from './ports.js';
import type { Watchers } from './watchers.js';

const INTERNAL_ERROR = refusal('internal_error');

/** Carries the shop's answer to the client and to the watchers. */
export class Relay implements Receiver {
  readonly #exchange: Exchange;
  readonly #tally: Tally;
  readonly #forwarder: Forwarder;
  #server: Server | undefined;
  #call: Call | undefined;
  #status: number | undefined;
  /** Bytes still to come, where the head said. */
  #remaining = Infinity;
  /** Whatever would tell the client that the answer is complete is held back until the watchers have ended. */
  #heldHead: (() => void) | undefined;
  #heldChunk: Buffer | undefined;
  /** The body so far, while a watcher wants it and it fits. */
  #kept: Buffer[] | undefined;
  #room = 0;
  #replacement: ReturnType<Watchers['instead']>;

  constructor(exchange: Exchange, tally: Tally, forwarder: Forwarder) {
    this.#exchange = exchange;
    this.#tally = tally;
    this.#forwarder = forwarder;
  }

  start(): void {
    const { request } = this.#exchange;
    this.#server = request.servers?.[0];
    this.#call = this.#forwarder.forward(request, this.#server, this);
    if (!this.#call) this.onFailure({ refusal: INTERNAL_ERROR, fault: 'gateway' });
  }

  resume(): void {
    this.#call?.resume();
  }

  /** Once the shop may have the request, watchers still need its head, and its body if they asked for it. */
  onClientLeft(): void {
    const watched = this.#status === undefined ? this.#exchange.watchers && this.#call?.sent : this.#kept;
    if (watched) return;
    this.#call?.cancel();
    this.#exchange.end(this.#tally, 'aborted', this.#outcome('client'));
  }

  onHead(status: number, headers: Headers, length: number | undefined): void {
    const { request, client, watchers } = this.#exchange;
    this.#status = status;
    const failed = watchers?.head(status, headers);
    if (failed) {
      this.#call?.cancel();
      this.#exchange.answer(INTERNAL_ERROR, failed.tally, this.#outcome('gateway'));
      return;
    }
    this.#remaining = isBodiless(request.method, status) ? 0 : (length ?? Infinity);
    this.#replacement = watchers?.instead(status, headers);
    this.#room = watchers?.keepBody ?? 0;
    if (this.#room > 0 && this.#room >= (length ?? 0)) this.#kept = [];

    if (this.#replacement) this.#replaceUnlessKeeping();
    else if (request.abandoned) this.onClientLeft();
    else if (this.#remaining === 0) this.#heldHead = () => client.start(status, headers, length);
    else client.start(status, headers, length);
  }

  onData(chunk: Buffer): boolean {
    const { request, client } = this.#exchange;
    this.#remaining -= chunk.length;
    this.#room -= chunk.length;
    if (this.#room < 0) this.#kept = undefined;
    this.#kept?.push(chunk);

    if (this.#replacement) this.#replaceUnlessKeeping();
    else if (request.abandoned) this.onClientLeft();
    else if (this.#remaining === 0) this.#heldChunk = chunk;
    // While the body is being kept it is in memory anyway, and a slow client must not hold the watchers up.
    else if (!client.write(chunk)) return this.#kept !== undefined;
    return true;
  }

  onComplete(): void {
    const outcome = { ...this.#outcome(undefined), body: this.#kept && Buffer.concat(this.#kept) };
    if (this.#replace(outcome)) return;
    this.#exchange.end(this.#tally, 'forwarded', outcome, () => {
      this.#heldHead?.();
      this.#exchange.client.end(this.#heldChunk);
    });
  }

  onFailure({ refusal, fault }: Failure): void {
    const outcome = this.#outcome(fault);
    if (this.#replace(outcome)) return;
    if (this.#status === undefined) this.#exchange.answer(refusal, this.#tally, outcome);
    else this.#exchange.end(this.#tally, refusal.reason, outcome, () => this.#exchange.client.abort());
  }

  /** An answer that the client will not get is read only for as long as a watcher wants it. */
  #replaceUnlessKeeping(): void {
    if (this.#kept || this.#remaining === 0) return;
    this.#call?.cancel();
    this.#replace(this.#outcome(undefined));
  }

  #replace(outcome: Outcome): boolean {
    const replacement = this.#replacement;
    if (replacement) this.#exchange.send(replacement.reply, replacement.layer.tally, outcome);
    return replacement !== undefined;
  }

  #outcome(fault: Outcome['fault']): Outcome {
    const status = this.#status;
    const delivery = status !== undefined ? 'answered' : this.#call?.sent ? 'unknown' : 'unsent';
    return { delivery, status, server: this.#server, fault };
  }
}
