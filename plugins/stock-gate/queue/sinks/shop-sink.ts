import {
  followUser,
  Headers,
  type Inbound,
  type SubrequestResult,
  setClaimHeaders,
  wantsPage,
} from 'sluice-gateway/sdk';
import type { Gate } from '../gate.js';
import { MAX_ANSWER_BYTES, type OrderPayload, type PayloadCodec } from '../payload-codec.js';
import { resolveRedirects, withBase } from '../relative-links.js';
import type { DeliveryResult, OrderSink, TakenOrder } from './sink.js';

const wasKeptBack = ({ fault, refusal }: SubrequestResult) => fault === undefined || refusal?.reason === 'overloaded';

/** Replays each order's request to the shop, whose answer settles it. */
export class ShopOrderSink implements OrderSink {
  readonly #gate: Gate;
  readonly #codec: PayloadCodec;

  constructor(gate: Gate, codec: PayloadCodec) {
    this.#gate = gate;
    this.#codec = codec;
  }

  get timeout(): number {
    return this.#gate.host.shop.sendTimeout;
  }

  keep({ outgoing }: Inbound) {
    // The answer is kept for a later request, which may accept other codings.
    return { headers: outgoing.filter((name) => name !== 'accept-encoding' && name !== 'range').lines };
  }

  /** Only a request shows whether the shop is there. */
  async ready(): Promise<boolean> {
    return true;
  }

  async send({ order, body, queued, riders, sendBy }: TakenOrder): Promise<DeliveryResult> {
    const { host, classifier, sells, sign, newUser } = this.#gate;
    const { id } = queued;
    const { method, target, ip, peer, user } = order;
    const headers = Headers.parsed([...order.headers]);
    const claims = [id, ...order.riders.map((rider) => rider.id)];
    setClaimHeaders(headers, claims, sign);
    headers.set('Idempotency-Key', id);
    const reportResult = this.#watchForSoldOut(order);
    // The whole answer must be in by then, or the claims could be settled without it.
    const answer = await host.send({ method, target, headers, body, ip, peer, user, endBy: sendBy });
    if (answer.delivery === 'unsent') return wasKeptBack(answer) ? 'paused' : 'unsent';

    const shopResult = await classifier.rule({ method, target, headers, bytes: body }, answer, answer.headers);
    let sealed: string | undefined;
    if (answer.headers && answer.status) {
      const sales = claims.flatMap((claim) => host.ledger.find(claim.slice(0, claim.indexOf('.'))) ?? []);
      await followUser(sales, user, newUser(answer.headers));
      answer.headers.set('Sluice-Claim', claims.join(', '));
      resolveRedirects(answer.headers, target);
      if (answer.body && answer.body.length <= MAX_ANSWER_BYTES) {
        const shown = wantsPage({ headers }) ? withBase(answer.body, answer.headers, target) : answer.body;
        sealed = this.#codec.sealAnswer(id, answer.status, answer.headers, shown);
      }
    }
    // Before the units are free again, so that no other buyer is granted them.
    await reportResult?.(shopResult);
    // Riders first, so that a buyer who is told of the answer finds all claims settled.
    await Promise.all(riders.map((rider) => rider.settle(shopResult, sells)));
    await queued.settle(shopResult, sells, sealed);
    return shopResult.result;
  }

  #watchForSoldOut({ sole }: OrderPayload) {
    const { host, soldOut } = this.#gate;
    const sale = sole && host.ledger.find(sole.sale);
    return sole && sale && soldOut?.watch({ ...sole, sale }, sole.buyer);
  }
}
