import type { Request } from '../../fields/request.js';
import type { Bans } from '../../sdk/bans.js';
import type { Inbound } from '../../sdk/index.js';
import type { Accounts } from '../buyers/accounts.js';
import type { Route } from './route.js';

interface BannedBy {
  readonly routes: readonly Route[];
  readonly accounts: Accounts | undefined;
}

/** `host.gateway.bans`: the bans of all steps of one config. It may be made before those steps are, but not used. */
export class ConfigBans implements Bans {
  readonly #config: BannedBy;
  #found: { sources: Bans[]; readsAccount: boolean } | undefined;

  constructor(config: BannedBy) {
    this.#config = config;
  }

  get any(): boolean {
    return this.#steps.sources.some(({ any }) => any);
  }

  has(request: Inbound): boolean {
    return this.any && this.#sourcesFor(request).some((bans) => bans.has(request));
  }

  idsOf(request: Inbound): string[] {
    return this.#sourcesFor(request).flatMap((bans) => bans.idsOf(request));
  }

  watch(listener: (id: string) => void): () => void {
    const stops = this.#steps.sources.map((bans) => bans.watch(listener));
    return () => {
      for (const stop of stops) stop();
    };
  }

  get #steps() {
    if (!this.#found) {
      const entries = this.#config.routes.flatMap(({ chain }) => chain).filter(({ step }) => step.bans);
      const sources = [...new Set(entries.map(({ step }) => step.bans as Bans))];
      this.#found = { sources, readsAccount: entries.some(({ before }) => before) };
    }
    return this.#found;
  }

  /** An account counts where it is known. None is looked up, as a poll must make no call. */
  #sourcesFor(request: Inbound): Bans[] {
    if (this.#steps.readsAccount) this.#config.accounts?.recall(request as Request);
    return this.#steps.sources;
  }
}
