import { type Counter, type Host, OutageTracker, throttleLog, unlessAborted } from 'sluice-gateway/sdk';
import { FadingCounts } from './counts.js';
import type { ProviderTerms } from './options.js';
import { type VerifyAnswer, VerifyApi } from './verify-api.js';

/** Calls under way on one worker. */
const MAX_CALLS = 256;

/** An address may cause this many calls in a minute that do not end in a pass. */
const FAILURES_PER_ADDRESS = { count: 20, period: 60_000 };

/** An address with more failures than this gets only half of `verify_rate`, which leaves the rest to others. */
const SUSPECT_FAILURES = 2;

const PROBE_INTERVAL_MS = 5000;
const PROBE_TOKEN = 'sluice-probe';

export type TokenVerdict = 'passed' | 'rejected' | 'failed';

/** Checks tokens with Turnstile, hCaptcha or reCAPTCHA, within limits, and knows whether the provider is down. */
export class Provider {
  readonly terms: ProviderTerms;
  readonly #host: Host;
  readonly #api: VerifyApi;
  readonly #allCalls: FadingCounts;
  readonly #failures: FadingCounts;
  readonly #outage: OutageTracker;
  readonly #counters: Record<TokenVerdict | 'probe', Counter>;
  readonly #logMismatch: (facts: object) => void;
  #calls = 0;
  #probeAt = 0;
  #isProbing = false;

  constructor(challenge: string, terms: ProviderTerms, host: Host) {
    const { log, metrics } = host;
    const facts = { challenge, provider: terms.name };
    this.terms = terms;
    this.#host = host;
    this.#api = new VerifyApi(terms);
    this.#allCalls = new FadingCounts(host, `calls ${challenge}`, terms.verifyRate.period);
    this.#failures = new FadingCounts(host, `failures ${challenge}`, FAILURES_PER_ADDRESS.period);
    this.#outage = new OutageTracker({
      onDown: (cause) => log.error({ ...facts, cause }, "the challenge's provider is unavailable"),
      onUp: () => log.info(facts, "the challenge's provider is back"),
    });
    this.#logMismatch = throttleLog((more) =>
      log.warn({ ...facts, ...more }, 'a valid token was made for another use'),
    );
    const counter = (result: string) =>
      metrics.counter('sluice_challenge_verify_calls_total', "Calls to a provider's verify API.", {
        challenge,
        result,
      });
    this.#counters = {
      passed: counter('passed'),
      rejected: counter('rejected'),
      failed: counter('failed'),
      probe: counter('probe'),
    };
    metrics.gauge('sluice_challenge_provider_down', 'Workers that find the provider unavailable.', { challenge }, () =>
      Number(this.isDown),
    );
  }

  get isDown(): boolean {
    return this.#outage.isDown;
  }

  /**
   * Probes the provider in the background, if it has not been heard from lately. Tokens cannot show an outage: while
   * the provider's script does not load, none arrive. And no client can fake one, since only a probe decides.
   */
  watch(now: number): void {
    if (now < this.#probeAt || this.#isProbing) return;
    this.#probeAt = now + PROBE_INTERVAL_MS;
    this.#isProbing = true;
    const probe = () => {
      this.#counters.probe.add(1);
      return this.#api.ask(PROBE_TOKEN);
    };
    this.#host.background(async (closing) => {
      try {
        await unlessAborted(probe().catch(probe), closing);
        this.#outage.succeeded();
      } catch (error) {
        if (!closing.aborted) this.#outage.failed(error);
      }
      this.#isProbing = false;
    });
  }

  /** Counts a call that `verify` is about to make, or says which limit forbids it. */
  reserveCall(address: string, now: number): 'address' | 'gateway' | undefined {
    const failures = Math.round(this.#failures.add(address, now, 0));
    if (failures >= FAILURES_PER_ADDRESS.count) return 'address';
    const share = failures > SUSPECT_FAILURES ? 0.5 : 1;
    if (this.#calls >= MAX_CALLS * share || !this.#allCalls.addWithin('', now, this.terms.verifyRate.count * share))
      return 'gateway';
    // It counts as a failure until it has passed, so that many at once are limited too.
    this.#failures.add(address, now);
    return undefined;
  }

  /** `cdata` is what the challenge told Turnstile's widget to put in the token. */
  async verify(token: string, from: { ip: string; address: string; cdata: string }): Promise<TokenVerdict> {
    this.#calls++;
    const verdict = await this.#api.ask(token, from.ip).then(
      (answer) => (this.#accepts(answer, from.cdata) ? 'passed' : 'rejected'),
      () => 'failed' as const,
    );
    this.#calls--;
    this.#counters[verdict].add(1);
    const now = this.#host.clock.now();
    if (verdict === 'passed') this.#failures.add(from.address, now, -1);
    if (verdict === 'failed') this.watch(now);
    else this.#probeAt = now + PROBE_INTERVAL_MS;
    return verdict;
  }

  close(): Promise<void> {
    return this.#api.close();
  }

  #accepts(answer: VerifyAnswer, cdata: string): boolean {
    if (!answer.success) return false;
    const { name, hostnames, action, minScore } = this.terms;
    const hostname = (answer.hostname || answer.apk_package_name || '').toLowerCase();
    if (!hostnames.includes(hostname) || (action !== undefined && answer.action !== action)) {
      this.#logMismatch({ token_hostname: hostname, token_action: answer.action });
      return false;
    }
    if (name === 'turnstile' && answer.cdata !== cdata) return false;
    return minScore === undefined || (answer.score ?? -1) >= minScore;
  }
}
