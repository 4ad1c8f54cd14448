import {
  type Host,
  type Inbound,
  nextPath,
  pageReply,
  Refusal,
  type Reply,
  type Resource,
  reply,
  wantsPage,
} from 'sluice-gateway/sdk';
import { type ClearanceCheck, Clearances } from './clearances.js';
import type { ChallengeTerms } from './options.js';
import { challengePage, loadSolver } from './page.js';
import { ChallengeProtocol } from './protocol.js';
import { Provider } from './provider.js';
import { type ChallengeRefusals, json, refusalsFor } from './replies.js';

const CLEARED = json({ state: 'cleared' });

/** One named challenge under one config: its check of requests, and its own address. */
export class Challenge {
  readonly path: string;
  readonly #host: Host;
  readonly #clearances: Clearances;
  readonly #refusals: ChallengeRefusals;
  readonly #provider: Provider | undefined;
  readonly #protocol: ChallengeProtocol;
  readonly #page: (request: Inbound) => Reply;
  #solver = new Map<string, Resource>();

  constructor(terms: ChallengeTerms, host: Host) {
    const { name } = terms;
    const path = `/.sluice/challenge/${name}`;
    const clearances = new Clearances(name, terms.provider?.name ?? 'proof-of-work', host);
    const { siteAttributes } = host.gateway.cookies;
    const refusals = refusalsFor(path, siteAttributes);
    const provider = terms.provider && new Provider(name, terms.provider, host);
    this.path = path;
    this.#host = host;
    this.#clearances = clearances;
    this.#refusals = refusals;
    this.#provider = provider;
    this.#protocol = new ChallengeProtocol(terms, { clearances, refusals, provider }, host);
    this.#page = host.pages.perLanguage((page) =>
      pageReply(page, challengePage(path, siteAttributes, { page, isForm: false })),
    );
  }

  async prepare(): Promise<void> {
    this.#solver = await loadSolver(this.path);
  }

  async close(): Promise<void> {
    await this.#provider?.close();
  }

  /** Refuses a request that has no clearance. */
  check(request: Inbound): Refusal | undefined | Promise<Refusal | undefined> {
    return this.#whenChecked(request, (cleared) => (cleared ? undefined : this.#refusals.required));
  }

  /** As far as can be told without looking the account up. */
  seemsCleared(request: Inbound): boolean {
    return this.#clearances.accountCleared(request, this.#host.clock.now()) !== undefined;
  }

  /** Answers at `path` and below it. */
  serve(request: Inbound): Reply | undefined | Promise<Reply> {
    if (request.path !== this.path) return this.#solver.get(request.path)?.replyTo(request);
    const id = request.headers.get('challenge-id');
    const solution = request.headers.get('challenge-solution');
    if (id !== undefined || solution !== undefined) return this.#protocol.redeem(request, id ?? '', solution ?? '');
    if (request.method === 'POST' || !wantsPage(request))
      return this.#whenChecked(request, (cleared) => (cleared ? CLEARED : this.#protocol.issue(request)));
    return this.#whenChecked(request, (cleared) =>
      cleared
        ? reply({ status: 303, headers: { Location: nextPath(request.target), 'Cache-Control': 'no-store' } })
        : this.#page(request),
    );
  }

  #whenChecked<T>(request: Inbound, next: (cleared: boolean) => T): T | Refusal | Promise<T | Refusal> {
    const proceed = (result: ClearanceCheck) => (result instanceof Refusal ? result : next(result));
    const result = this.#clearances.check(request, this.#host.clock.now());
    return result instanceof Promise ? result.then(proceed) : proceed(result);
  }
}
