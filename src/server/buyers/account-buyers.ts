import type { AccountResult, SessionAccount } from '../../fields/accounts/account-cache.js';
import type { FieldScope } from '../../fields/compile.js';
import type { Request } from '../../fields/request.js';
import { compileNextRequest } from '../../fields/session.js';
import { orUnreadable } from '../../fields/unreadable.js';
import { ACCOUNT_PREFIX, accountUser } from '../../ledger/model/ids.js';
import {
  type AccountLookup,
  type Buyer,
  type Host,
  type Ledger,
  type LookupMode,
  OptionError,
  type ReadonlyHeaders,
  Refusal,
  type Sale,
  STOCK_REFUSALS,
  Unreadable,
} from '../../sdk/index.js';
import type { Accounts } from './accounts.js';
import { SessionBuyers } from './session-buyers.js';

interface AccountBuyersOwner {
  readonly plugin: string;
  readonly send: Host['send'];
  /** Its look-ups tell no waiting room that a guest has become an account, which would cost a call each time. */
  readonly isSilent?: boolean;
}

/** `host.buyers` with the top-level `account`. */
export class AccountBuyers extends SessionBuyers {
  override readonly byAccount = true;
  readonly #accounts: Accounts;
  readonly #send: Host['send'];
  readonly #plugin: string;
  readonly #isSilent: boolean;
  readonly #nextRequest: ReturnType<typeof compileNextRequest>;

  constructor(scope: FieldScope, ledger: Ledger, accounts: Accounts, owner: AccountBuyersOwner) {
    super(scope, ledger);
    Object.assign(scope.needs, accounts.needs);
    this.#accounts = accounts;
    this.#send = owner.send;
    this.#plugin = owner.plugin;
    this.#isSilent = owner.isSilent === true;
    this.#nextRequest = compileNextRequest(scope);
  }

  override sessionOf(request: Request): string | undefined {
    return super.sessionOf(request) ?? this.#accounts.credentialsOf(request);
  }

  override needsLookup(request: Request): boolean {
    return this.#accounts.peek(request, 'cached') === undefined;
  }

  override identify(request: Request, mode: LookupMode = 'cached'): Buyer | Refusal | Promise<Buyer | Refusal> {
    const user = orUnreadable(() => this.user.read(request));
    const resolve = (result: AccountResult) => {
      if (result instanceof Refusal) return result;
      // For a step that reads the field `account` at an endpoint, where nothing else has loaded it.
      request.account ??= { id: result.account };
      // With several sessions, only the shop can say who is asking.
      if (user instanceof Unreadable)
        return result.account === undefined ? user.refusal : this.#buyerOf(result, undefined, mode);
      return this.#buyerOf(result, this.#asGuest(user), mode);
    };
    const result = this.#accounts.find(request, mode, this.#send);
    return result instanceof Promise ? result.then(resolve) : resolve(result);
  }

  override idOfAccount(account: string): string {
    return accountUser(account);
  }

  override lockIds({ id, account }: Buyer): string[] {
    return account === undefined ? [] : [this.#accounts.config.same_ids ? account : (id as string)];
  }

  override followSession(
    guest: string,
    answer: ReadonlyHeaders,
    sales?: readonly Sale[],
  ): Promise<unknown> | undefined {
    const [from, to] = [this.#asGuest(guest), this.#asGuest(this.newUser(answer))];
    if (from === undefined || to === undefined || from === to) return undefined;
    this.#announce(from, to);
    return super.followSession(from, answer, sales);
  }

  override async followLogin(request: Request, answer: ReadonlyHeaders): Promise<Buyer | undefined> {
    const accounts = this.#accounts;
    const { guests, rotates } = accounts.config;
    if (!rotates) accounts.forget(request);
    if (!guests) return undefined;
    const moved = await super.followLogin(request, answer);
    const next = this.#nextRequest(request, answer);
    const guest = moved?.id ?? this.#asGuest(this.user.readAll(request)[0]);
    if (guest === undefined || (rotates && accounts.credentialsOf(next) === accounts.credentialsOf(request)))
      return moved;

    // Only a guest who has a hold or a place is worth a look-up now. Any other is looked up when they order.
    const sales = (await this.salesOf(guest)) ?? [];
    const holds = (await Promise.all(sales.map((sale) => sale.holds(guest)))).includes(true);
    if (!holds && accounts.moveListeners.length === 0) return moved;
    const mode = holds ? 'cached' : 'paced';
    const result = await accounts.find(next, mode, this.#send);
    const buyer = result instanceof Refusal ? result : await this.#buyerOf(result, guest, mode);
    return buyer instanceof Refusal || buyer.account === undefined ? moved : buyer;
  }

  override onMove(listener: (from: string, to: string, account?: string) => void): void {
    this.#accounts.moveListeners.push(listener);
  }

  override setLookup(lookup: AccountLookup): void {
    if (this.#accounts.config.plugin !== this.#plugin)
      throw new OptionError(`expected "plugin: ${this.#plugin}" under the top-level "account"`);
    this.#accounts.pluginLookup = lookup;
  }

  /** Undefined where guests are not counted, and for a session id that is made to look like an account's. */
  #asGuest(user: string | undefined): string | undefined {
    return this.#accounts.config.guests && !user?.startsWith(ACCOUNT_PREFIX) ? user : undefined;
  }

  /** An account takes over what its session has as a guest. A paced look-up leaves the claims to a later one. */
  #buyerOf(session: SessionAccount, guest: string | undefined, mode: LookupMode): Buyer | Refusal | Promise<Buyer> {
    const { account } = session;
    if (account === undefined) return this.#accounts.config.guests ? { id: guest, guest } : STOCK_REFUSALS.no_user;
    const buyer = { id: this.idOfAccount(account), account, guest };
    if (guest === undefined || session.adopted === guest) return buyer;
    this.#announce(guest, buyer.id, account);
    if (mode === 'paced') return buyer;
    return this.salesOf(guest).then(async (sales) => {
      const begun = sales?.filter(({ state }) => state !== 'not_started') ?? [];
      await Promise.all(begun.map((sale) => sale.move(guest, buyer.id)));
      if (sales && begun.every(({ known }) => known)) session.adopted = guest;
      return buyer;
    });
  }

  #announce(from: string, to: string, account?: string): void {
    if (this.#isSilent) return;
    for (const listener of this.#accounts.moveListeners) listener(from, to, account);
  }
}
