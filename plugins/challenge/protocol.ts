import { randomUUID } from 'node:crypto';
import {
  type Clock,
  type Counter,
  type Histogram,
  type Host,
  type Inbound,
  type Keyring,
  Refusal,
  type Reply,
} from 'sluice-gateway/sdk';
import type { Clearances } from './clearances.js';
import { Difficulty } from './difficulty.js';
import type { ChallengeTerms } from './options.js';
import { hideCounter } from './proof-of-work.js';
import type { Provider } from './provider.js';
import { type ChallengeRefusals, json, type Rejection } from './replies.js';
import { UsedSolutions } from './used-solutions.js';

/** How long each kind of challenge is good for. A proof of work must not be hoarded; a person may need a while. */
const LIFETIME_MS = { work: 120_000, token: 600_000 };

type ChallengeKind = keyof typeof LIFETIME_MS;

/** A challenge's id: its kind, when it was issued, a random part, and a signature. */
const ID = /^((work|token)\.(\d{1,15})\.([\da-f]{32}))\.([\w-]{22})$/;
const COUNTER = /^(?:0|[1-9]\d{0,9})$/;
const TOKEN = /^[!-~]{1,8000}$/;

const WORK_BUCKETS = [1e4, 1e5, 2e5, 5e5, 1e6, 2e6, 4e6, 1e7, 2e7];
const RESULTS = ['issued', 'solved', 'wrong', 'expired', 'used', 'limited', 'busy', 'unverified'] as const;

/** A solution that has proved right. */
interface Solved {
  readonly kind: ChallengeKind;
  /** What may be used only once. */
  readonly key: string;
  /** From when its clearance runs. */
  readonly at: number;
}

interface ProtocolParts {
  readonly clearances: Clearances;
  readonly refusals: ChallengeRefusals;
  readonly provider: Provider | undefined;
}

/** Issues challenges, and exchanges solutions for clearances. A challenge is signed, and stored nowhere. */
export class ChallengeProtocol {
  readonly #terms: ChallengeTerms;
  readonly #parts: ProtocolParts;
  readonly #clock: Clock;
  readonly #keyring: Keyring;
  readonly #difficulty: Difficulty;
  readonly #used: UsedSolutions;
  readonly #counters: Record<(typeof RESULTS)[number], Counter>;
  readonly #work: Histogram;

  constructor(terms: ChallengeTerms, parts: ProtocolParts, host: Host) {
    const { name: challenge, provider } = terms;
    this.#terms = terms;
    this.#parts = parts;
    this.#clock = host.clock;
    this.#keyring = host.state.keyring(`challenge ${challenge} ${provider?.name ?? ''}`);
    this.#difficulty = new Difficulty(terms, host);
    this.#used = new UsedSolutions(terms, host);
    const counter = (result: string) =>
      host.metrics.counter('sluice_challenges_total', 'Challenges issued, and solutions.', { challenge, result });
    this.#counters = Object.fromEntries(RESULTS.map((result) => [result, counter(result)])) as Record<
      (typeof RESULTS)[number],
      Counter
    >;
    const help = 'The most tries that each proof of work may take.';
    this.#work = host.metrics.histogram('sluice_challenge_work', help, { challenge }, WORK_BUCKETS);
  }

  issue(request: Inbound): Reply {
    const { clearances, provider, refusals } = this.#parts;
    const now = this.#clock.now();
    provider?.watch(now);
    if (provider?.isDown && !provider.terms.fallsBack) return refusals.unverified;

    this.#counters.issued.add(1);
    const random = randomUUID().replaceAll('-', '');
    const cookies = request.headers.get('cookie') !== undefined;
    // A proof of work's signature covers the hidden counter, so one check of the signature also checks the solution.
    const idOf = (kind: ChallengeKind, counter: number | '') => {
      const signed = `${kind}.${now}.${random}`;
      return `${signed}.${this.#keyring.sign(`${signed} ${counter} ${clearances.holderOf(request)}`)}`;
    };
    if (provider && !provider.isDown) {
      const { name, siteKey: site_key, scriptUrl: script_url, action } = provider.terms;
      const widget = { site_key, script_url, action, cdata: name === 'turnstile' ? random : undefined };
      return json({ state: 'challenge', provider: name, id: idOf('token', ''), cookies, ...widget });
    }
    const work = this.#difficulty.next(clearances.addressOf(request), now);
    const { counter, parameters } = hideCounter(random, work);
    this.#work.observe(work);
    return json({
      state: 'challenge',
      provider: 'proof-of-work',
      id: idOf('work', counter),
      cookies,
      work,
      parameters,
    });
  }

  /** Not async: a solution that can be refused without a call is refused without a promise. */
  redeem(request: Inbound, id: string, solution: string): Reply | Promise<Reply> {
    const [, signed, kind, issuedAt, random = '', signature = ''] = ID.exec(id) ?? [];
    if (kind !== 'work' && kind !== 'token') return this.#reject('wrong');
    const issued = Number(issuedAt);
    if (this.#clock.now() >= issued + LIFETIME_MS[kind]) return this.#reject('expired');
    const text = `${signed} ${kind === 'work' ? solution : ''} ${this.#parts.clearances.holderOf(request)}`;
    if (!(kind === 'work' ? COUNTER : TOKEN).test(solution) || !this.#keyring.verify(text, signature))
      return this.#reject('wrong');
    const key = `${kind} ${kind === 'work' ? random : solution}`;
    if (this.#used.has(key)) return this.#reject('used');
    // The clearance runs from the challenge's issue, so a repeat that Redis cannot catch gives the very same one.
    return kind === 'work'
      ? this.#clear(request, { kind, key, at: issued })
      : this.#verify(request, solution, key, random);
  }

  #verify(request: Inbound, token: string, key: string, cdata: string): Reply | Promise<Reply> {
    const { clearances, provider, refusals } = this.#parts;
    if (!provider) return this.#reject('wrong');
    const now = this.#clock.now();
    if (provider.isDown) {
      provider.watch(now);
      return this.#reject('unverified', provider.terms.fallsBack ? refusals.fallenBack : refusals.unverified);
    }
    const address = clearances.addressOf(request);
    const limit = provider.reserveCall(address, now);
    if (limit) return this.#reject(limit === 'address' ? 'limited' : 'busy');
    return provider.verify(token, { ip: request.ip, address, cdata }).then((verdict) => {
      if (verdict === 'passed') return this.#clear(request, { kind: 'token', key, at: now });
      return this.#reject(verdict === 'rejected' ? 'wrong' : 'unverified');
    });
  }

  async #clear(request: Inbound, { kind, key, at }: Solved): Promise<Reply> {
    const { clearances } = this.#parts;
    // Before the solution is spent, so that it can be sent again if the look-up fails.
    const account = await clearances.accountOf(request);
    if (account instanceof Refusal) return account;
    const address = clearances.addressOf(request);
    const now = this.#clock.now();
    // Twice the lifetime allows for gateways whose clocks differ.
    const solved = await this.#used.spend(key, address, now, 2 * LIFETIME_MS[kind]);
    if (solved === 0) return this.#reject('used');
    this.#difficulty.learn(address, solved, now);
    this.#counters.solved.add(1);
    const until = at + this.#terms.lasts;
    const clearance = clearances.issue(clearances.holderOf(request), account, until);
    const cookie = clearances.cookie(request, clearance, until - now);
    return json({ state: 'cleared', clearance, until: new Date(until).toISOString() }, 'Set-Cookie', cookie);
  }

  #reject(why: Rejection, refusal = this.#parts.refusals[why]): Refusal {
    this.#counters[why].add(1);
    return refusal;
  }
}
