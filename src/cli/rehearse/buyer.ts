import { setTimeout as sleep } from 'node:timers/promises';
import type { LimitFunction } from 'p-limit';
import { parseCookie } from 'undici';
import { parseJson, z } from '../../sdk/index.js';
import { passChallenge } from './challenge.js';
import type { CrowdAnswer, CrowdClient, Stage } from './client.js';
import { fill, type Plan, type PlannedMessage, type PlannedRequest } from './plan.js';

const MAX_TRIES = 3;
const MAX_COOKIES = 50;
const MAX_PAUSE_SECONDS = 60;
const TRANSIENT_REASONS = ['shed', 'overloaded', 'rate_limited', 'circuit_open', 'store_unavailable'];
const QUEUE_PATH = '/.sluice/orders/';
const CHALLENGE_PATH = /^\/\.sluice\/challenge\/[\w-]+$/;

const place = z.object({ state: z.string(), sale_state: z.string(), poll_after: z.number().optional() });

export interface BuyerBehaviour {
  /** Orders sent at once. */
  clicks: number;
  pays: boolean;
}

/** An order as the buyer knows it. It is `queued` until the shop's answer is seen. */
export interface PlacedOrder {
  state: 'queued' | 'accepted' | 'rejected' | 'paid';
  claims: string[];
}

/** What the buyers of one crowd have in common. */
export interface CrowdContext {
  client: CrowdClient;
  plan: Plan;
  sale: string;
  /** How long a buyer waits for held units to come back. */
  patience: number;
  /** Only the orders that were queued or accepted: behind a stock gate, about as many as the stock. */
  orders: PlacedOrder[];
  /** Limits the buyers who solve a challenge at once. */
  solvers: LimitFunction;
  stopped: boolean;
}

/** From 198.18.0.0/15, which is set aside for benchmarks. */
const addressOf = (number: number) => `198.${18 + ((number >> 16) & 1)}.${(number >> 8) & 255}.${number & 255}`;

const claimsOf = (answer: CrowdAnswer) => answer.header('sluice-claim').flatMap((list) => list.split(/,\s*/));

const isQueued = (answer: CrowdAnswer) => answer.status === 202 && answer.header('location')[0]?.startsWith(QUEUE_PATH);

/** One person, with their own cookies, who does as the gateway's answers tell them. */
export class RehearsedBuyer {
  readonly #context: CrowdContext;
  readonly #address: string;
  readonly #cookies = new Map<string, string>();
  /** Each accepted order, with the values that `keep` captured from its answer. */
  readonly #accepted = new Map<PlacedOrder, Map<string, string>>();
  #values: Map<string, string>;
  #allHeldSince: number | undefined;
  /** The challenge being solved, which a double click shares. */
  #solving: Promise<boolean> | undefined;

  constructor(context: CrowdContext, number: number, id: string) {
    this.#context = context;
    this.#address = addressOf(number);
    this.#values = new Map(Object.entries({ buyer: id, number: String(number) }));
  }

  get wins(): number {
    return this.#accepted.size;
  }

  async visit({ clicks, pays }: BuyerBehaviour): Promise<void> {
    const { view, order, pay } = this.#context.plan;
    if (!(await this.#sendAll('view', view)) || clicks === 0) return;
    await this.#sendWithRetries('order', order, clicks);
    if (!pays || pay.length === 0) return;
    for (const [accepted, values] of this.#accepted) {
      this.#values = values;
      if (await this.#sendAll('pay', pay)) accepted.state = 'paid';
    }
  }

  async #sendAll(stage: Stage, requests: PlannedRequest[]): Promise<boolean> {
    for (const request of requests) if (!(await this.#sendWithRetries(stage, request, 1))) return false;
    return true;
  }

  /** Repeats a request while that may help, and says whether it succeeded. */
  async #sendWithRetries(stage: Stage, request: PlannedRequest, clicks: number): Promise<boolean> {
    for (let tries = 1; !this.#context.stopped; ) {
      const answers = await Promise.all(Array.from({ length: clicks }, () => this.#attempt(stage, request)));
      if (answers.includes(true)) return true;
      const refused = (...reasons: string[]) =>
        answers.find((answer): answer is CrowdAnswer => answer !== true && reasons.includes(answer.reason ?? ''));

      if (refused('sold_out', 'ended', 'limit_reached')) return false;
      if (refused('waiting')) {
        if (tries++ > MAX_TRIES || !(await this.#waitInRoom())) return false;
      } else if (refused('all_held')) {
        if (!this.#isPatient()) return false;
        await pauseAfter(refused('all_held'));
      } else {
        const refusal = refused('not_started') ?? (tries++ < MAX_TRIES && refused(...TRANSIENT_REASONS));
        if (!refusal) return false;
        await pauseAfter(refusal);
      }
    }
    return false;
  }

  /** True, or the answer that was not a success. */
  async #attempt(stage: Stage, request: PlannedRequest): Promise<true | CrowdAnswer> {
    const read = request.success !== undefined || Object.keys(request.keep).length > 0;
    const answer = await this.#send(stage, request, read);
    const order: PlacedOrder = { state: 'queued', claims: claimsOf(answer) };
    const queued = isQueued(answer);
    if (queued && stage === 'order') this.#context.orders.push(order);
    const final = queued ? await this.#waitInQueue(answer, read) : answer;
    if (!final) return answer;

    const succeeded = this.#checkAndCapture(request, final);
    order.state = succeeded ? 'accepted' : 'rejected';
    if (succeeded && stage === 'order') {
      if (!queued) this.#context.orders.push(order);
      this.#accepted.set(order, new Map(this.#values));
    }
    return succeeded || final;
  }

  #checkAndCapture({ success, keep }: PlannedRequest, answer: CrowdAnswer): boolean {
    if (answer.reason || answer.status < 200 || answer.status >= 400) return false;
    const seen = [...answer.header('location'), answer.text].join('\n');
    if (success && !success.test(seen)) return false;
    for (const [name, pattern] of Object.entries(keep)) {
      const match = pattern.exec(seen);
      // A copy, since a slice would keep the whole page in memory.
      if (match) this.#values.set(name, structuredClone(match[1] ?? match[0]));
    }
    return true;
  }

  /** The shop's answer to a queued order, or nothing if the rehearsal stopped first. */
  async #waitInQueue(first: CrowdAnswer, read: boolean): Promise<CrowdAnswer | undefined> {
    const [path = ''] = first.header('location');
    let answer = first;
    while (isQueued(answer) || answer.status === 0 || TRANSIENT_REASONS.includes(answer.reason ?? '')) {
      await pauseAfter(answer);
      if (this.#context.stopped) return undefined;
      answer = await this.#send('queue', { method: 'GET', path, headers: {} }, read);
    }
    return answer;
  }

  /** Whether the buyer was let in. The ticket travels in the room's cookie. */
  async #waitInRoom(): Promise<boolean> {
    const poll = { method: 'POST', path: `/.sluice/room/${this.#context.sale}`, headers: {} };
    while (!this.#context.stopped) {
      const answer = await this.#send('room', poll, true);
      const { data } = place.safeParse(parseJson(answer.text));
      if (data?.state === 'admitted') return true;
      if (data?.poll_after !== undefined && (data.sale_state !== 'all_held' || this.#isPatient())) {
        await pause(data.poll_after);
      } else if (TRANSIENT_REASONS.includes(answer.reason ?? '')) await pauseAfter(answer);
      else break;
    }
    return false;
  }

  #isPatient(): boolean {
    this.#allHeldSince ??= Date.now();
    return Date.now() - this.#allHeldSince < this.#context.patience;
  }

  /** A request that meets a challenge is sent again once that is solved. The clearance travels in its cookie. */
  async #send(stage: Stage, request: PlannedMessage, read: boolean): Promise<CrowdAnswer> {
    const context = this.#context;
    const answer = await this.#sendOnce(stage, request, read);
    const [path = ''] = answer.header('challenge-path');
    if (answer.reason !== 'challenge_required' || !CHALLENGE_PATH.test(path)) return answer;
    const post = (headers: Record<string, string>) =>
      this.#sendOnce('challenge', { method: 'POST', path, headers: { ...request.headers, ...headers } }, true);
    this.#solving ??= context
      .solvers(() => !context.stopped && passChallenge(post, context))
      .finally(() => {
        this.#solving = undefined;
      });
    return (await this.#solving) ? this.#sendOnce(stage, request, read) : answer;
  }

  async #sendOnce(stage: Stage, request: PlannedMessage, read: boolean): Promise<CrowdAnswer> {
    const { client, plan } = this.#context;
    const headers = { 'x-forwarded-for': this.#address, ...plan.headers, ...request.headers };
    const message = fill({ ...request, headers }, this.#values);
    const planned = message.headers.cookie?.split(/;\s*/) ?? [];
    const cookies = [
      ...planned.filter((pair) => !this.#cookies.has(pair.split('=')[0] ?? '')),
      ...[...this.#cookies].map(([name, value]) => `${name}=${value}`),
    ];
    if (cookies.length > 0) message.headers.cookie = cookies.join('; ');

    const answer = await client.send(stage, message, read);
    for (const line of answer.header('set-cookie')) {
      const cookie = parseCookie(line);
      if (!cookie) continue;
      this.#cookies.delete(cookie.name);
      const expired = cookie.maxAge === undefined ? Number(cookie.expires) < Date.now() : cookie.maxAge <= 0;
      const [pair = ''] = line.split(';');
      const value = pair.slice(pair.indexOf('=') + 1).trim();
      if (!expired && this.#cookies.size < MAX_COOKIES) this.#cookies.set(cookie.name, value);
    }
    return answer;
  }
}

/** The timer is unreferenced, so sleeping buyers do not keep a stopped rehearsal alive. */
const pause = (seconds: number) => sleep(1000 * Math.min(seconds, MAX_PAUSE_SECONDS), undefined, { ref: false });

const pauseAfter = (answer: CrowdAnswer | undefined) =>
  pause(Math.max(1, Number(answer?.header('retry-after')[0]) || 1));
