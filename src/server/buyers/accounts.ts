import type { AccountConfig, Config } from '../../config/config.js';
import { AccountCache, type AccountResult } from '../../fields/accounts/account-cache.js';
import { accountIn } from '../../fields/accounts/answer.js';
import { compileCredentials } from '../../fields/accounts/credentials.js';
import { compileFields, type Needs } from '../../fields/compile.js';
import type { Request } from '../../fields/request.js';
import type { FieldSources } from '../../fields/sources.js';
import { orUnreadable } from '../../fields/unreadable.js';
import { within } from '../../lib/deadline.js';
import { messageOf } from '../../lib/errors.js';
import { throttleLog } from '../../lib/throttle.js';
import {
  type AccountLookup,
  type Field,
  type Host,
  type LookupMode,
  onBehalfOf,
  Refusal,
  refusal,
  type Server,
  Unreadable,
} from '../../sdk/index.js';
import type { Services } from '../plugins/services.js';

const FAILED = refusal('upstream_failed', {
  retryAfter: 2,
  detail: 'Your account could not be checked. Please try again.',
});
const NO_ACCOUNT: AccountResult = { account: undefined, at: 0 };

/** Finds the accounts of one config's requests: from a field, or by asking the shop or a plugin. */
export class Accounts {
  readonly config: AccountConfig;
  /** What `account.from` needs of a route. */
  readonly needs: Needs = {};
  /** A digest of a request's credentials, if it has any. */
  readonly credentialsOf: (request: Request) => string | undefined;
  readonly moveListeners: ((from: string, to: string, account?: string) => void)[] = [];
  /** Set by the plugin that `account.plugin` names. */
  pluginLookup: AccountLookup | undefined;
  readonly #cache: AccountCache;
  readonly #field: Field | undefined;
  readonly #nextServers: (() => readonly Server[]) | undefined;
  readonly #count: (result: 'account' | 'none' | 'failed') => void;
  readonly #warn: (facts: object) => void;

  constructor(account: AccountConfig, config: Config, sources: FieldSources, services: Services) {
    const { clock, log, metrics, upstreams } = services;
    this.config = account;
    this.credentialsOf = compileCredentials(config, sources);
    this.#cache = new AccountCache(account, config.workers, clock);
    this.#field = account.from ? compileFields(account.from, { sources, params: [], needs: this.needs }) : undefined;
    this.#nextServers = upstreams.get(account.upstream ?? '')?.inTurn();
    const counter = (result: string) =>
      metrics.counter('sluice_account_lookups_total', 'Account look-ups.', { result });
    const counters = { account: counter('account'), none: counter('none'), failed: counter('failed') };
    this.#count = (result) => counters[result].add(1);
    this.#warn = throttleLog((facts) => log.warn(facts, 'an account look-up failed'));
  }

  /** The result, if it needs no call. */
  peek(request: Request, mode: LookupMode): AccountResult | undefined {
    const field = this.#field;
    if (field) {
      const account = orUnreadable(() => field.read(request));
      return account instanceof Unreadable ? account.refusal : { account, at: 0 };
    }
    const session = this.credentialsOf(request);
    return session === undefined ? NO_ACCOUNT : this.#cache.peek(session, mode);
  }

  /** `send` is that of the request's route. It never rejects. */
  find(request: Request, mode: LookupMode, send: Host['send']): AccountResult | Promise<AccountResult> {
    const ask = async (endBy: number) => {
      try {
        const account = await this.ask(request, send, endBy);
        this.#count(account === undefined ? 'none' : 'account');
        return account;
      } catch (error) {
        this.#count('failed');
        this.#warn({ cause: messageOf(error) });
        return FAILED;
      }
    };
    return (
      this.peek(request, mode) ??
      this.#cache.load(this.credentialsOf(request) as string, mode, request.sender.network, ask)
    );
  }

  /** One look-up, past the cache and its limits. It rejects if there is no clear answer. */
  async ask(request: Request, send: Host['send'], endBy?: number): Promise<string | undefined> {
    const { path, post, via, timeout } = this.config;
    if (this.#field) return this.#field.read(request);
    if (!path) {
      const account = await within(timeout, (this.pluginLookup as AccountLookup)(request), {
        setting: 'account.timeout',
      });
      return account ? String(account) : undefined;
    }
    const servers = this.#nextServers?.();
    const server = servers?.find(({ healthy }) => healthy) ?? servers?.[0];
    const get = (target: string, json: unknown) =>
      send({ ...onBehalfOf(request, target, json), user: request.user, server, endBy });
    const token = via ? await accountIn(await get(via.path, via.post), via) : '';
    if (token === undefined) return undefined;
    return accountIn(await get(path.replace('{via}', encodeURIComponent(token.toWellFormed())), post), this.config);
  }

  /** Gives the field `account` its value. Returns a promise only if it has to wait. */
  load(request: Request, send: Host['send']): Promise<void> | undefined {
    if (request.account) return undefined;
    const result = this.find(request, 'cached', send);
    return result instanceof Promise ? result.then((known) => setAccount(request, known)) : setAccount(request, result);
  }

  /** As `load`, if that needs no call. */
  recall(request: Request): void {
    const result = request.account ? undefined : this.peek(request, 'cached');
    if (result) setAccount(request, result);
  }

  forget(request: Request): void {
    const session = this.credentialsOf(request);
    if (session !== undefined) this.#cache.forget(session);
  }
}

function setAccount(request: Request, result: AccountResult): undefined {
  request.account = { id: result instanceof Refusal ? new Unreadable(result) : result.account };
}
