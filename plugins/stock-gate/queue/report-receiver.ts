import {
  type AdminCall,
  AdminProblem,
  type ClaimState,
  type Consumer,
  causeOf,
  Headers,
  type Host,
  jsonAt,
  parseJson,
  type ReceivedMessage,
  Refusal,
  type Reply,
  readInput,
  STOCK_REFUSALS,
  throttleLog,
  z,
} from 'sluice-gateway/sdk';
import type { PayloadCodec } from './payload-codec.js';
import { type ParsedReport, report, reportedId, verdict } from './report.js';

const NO_SUCH_ORDER = new AdminProblem(404, 'not_found', 'No order with this id was queued for a broker.');

function whyInvalid(input: unknown, error: unknown): string {
  if (input === undefined) return 'it is not JSON';
  const isOrder = jsonAt(input, 'claims.*.id').length > 0 && jsonAt(input, 'result').length === 0;
  return isOrder ? 'it is an order; the reply queue or topic must not get the orders themselves' : causeOf(error);
}

/** Settles orders by the reports of brokers' consumers, which come to the admin port or on a reply queue. */
export class ReportReceiver {
  readonly #host: Host;
  readonly #codec: PayloadCodec;
  readonly #logDropped: (facts: object) => void;

  constructor(host: Host, codec: PayloadCodec) {
    this.#host = host;
    this.#codec = codec;
    this.#logDropped = throttleLog((facts) => host.log.warn(facts, 'a report, or its answer, was dropped'));
    host.gateway.admin({
      ...{ method: 'POST', path: '/v1/queue/reports', routine: true, summary: "Take a consumer's report on an order" },
      ...{ body: report, answer: z.object({ id: z.string(), state: z.string() }) },
      handle: (_params, input, call) => this.#onRequest(input, call),
    });
  }

  /** `host` is that of the step whose reply queue it is. */
  listen(replies: Consumer, host: Host): void {
    if (host.fleet.lead) host.background((signal) => replies.run((message) => this.#onMessage(message), signal));
  }

  async #onRequest(input: unknown, call: AdminCall) {
    const parsed = this.#read(input);
    call.changed({ target: `claim ${parsed.id}` });
    const state = await this.#record(parsed);
    if (state === undefined) throw NO_SUCH_ORDER;
    if (!(state instanceof Refusal)) {
      call.changed({ after: { result: parsed.result, state } });
      return { id: parsed.id, state };
    }
    const headers = { 'Retry-After': '1' };
    throw new AdminProblem(503, state.reason, 'The report has not been recorded. Send it again.', { headers });
  }

  /** Rejects only for a report that can be recorded later, since the broker then offers it again. */
  async #onMessage({ body }: ReceivedMessage): Promise<void> {
    const parsed = this.#salvage(body);
    if (!parsed) return;
    const state = await this.#record(parsed);
    if (state instanceof Refusal) throw new Error(`the report cannot be recorded yet: ${state.reason}`);
    if (state === undefined) this.#logDropped({ claim: parsed.id, cause: NO_SUCH_ORDER.message });
  }

  #read(input: unknown): ParsedReport {
    try {
      return readInput(report, input);
    } catch (error) {
      this.#count('invalid');
      throw error;
    }
  }

  /** Nobody can be told of a mistake in a message, so its result counts even if its answer is invalid. */
  #salvage(body: Buffer): ParsedReport | undefined {
    const input = parseJson(new TextDecoder().decode(body));
    try {
      return this.#read(input);
    } catch (error) {
      const claim = reportedId.safeParse(input).data?.id;
      this.#logDropped({ claim, cause: whyInvalid(input, error) });
      return verdict.safeParse(input).data;
    }
  }

  /** Returns the order's state, or undefined if there is no such order. */
  async #record(report: ParsedReport): Promise<ClaimState | Refusal | undefined> {
    const state = await this.#settle(report);
    this.#count(state instanceof Refusal ? 'deferred' : state ? report.result : 'not_found');
    return state;
  }

  async #settle(report: ParsedReport): Promise<ClaimState | Refusal | undefined> {
    const { ledger, log } = this.#host;
    const queueOf = (claim: string) => ledger.find(claim.slice(0, claim.indexOf('.')))?.queue;
    const { id, answer } = report;
    // Another gateway may have taken orders in a sale that was made while this one was cut off from Redis.
    const ifUnknown = () => (ledger.mayLackSales ? STOCK_REFUSALS.store_unavailable : undefined);
    const terms = await (queueOf(id)?.termsOf(id) ?? ifUnknown());
    if (!terms || terms instanceof Refusal) return terms;

    const { sells, riders = [] } = terms;
    const sealed = answer && this.#seal(answer, [id, ...riders]);
    let state: ClaimState | Refusal | undefined;
    // Riders first, so that a buyer who is told of the answer finds all claims settled.
    for (const claim of [...riders, id]) {
      state = await (queueOf(claim)?.report(claim, report, sells, claim === id ? sealed : undefined) ?? ifUnknown());
      if (state instanceof Refusal) break;
      if (state === 'refund_due') log.error({ claim }, 'the shop has sold a claim that has no unit; refund it');
    }
    return state;
  }

  #seal({ status, headers, body }: Reply, claims: [string, ...string[]]): string {
    const withClaims = Headers.parsed([...headers.lines]);
    withClaims.set('Sluice-Claim', claims.join(', '));
    return this.#codec.sealAnswer(claims[0], status, withClaims, body);
  }

  #count(result: string): void {
    this.#host.metrics.counter('sluice_queue_reports_total', "Reports from brokers' consumers.", { result }).add(1);
  }
}
