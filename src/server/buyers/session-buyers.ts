import { compileFields, type FieldScope } from '../../fields/compile.js';
import type { Request } from '../../fields/request.js';
import { compileNewUser } from '../../fields/session.js';
import { orUnreadable } from '../../fields/unreadable.js';
import { isNewVisitor } from '../../fields/visitor.js';
import {
  type AccountLookup,
  type Buyer,
  type Buyers,
  type Field,
  followUser,
  type Inbound,
  type Ledger,
  OptionError,
  type ReadonlyHeaders,
  Refusal,
  type Sale,
  Unreadable,
} from '../../sdk/index.js';

/** `host.buyers` without the top-level `account`: each value of `user` is a buyer. */
export class SessionBuyers implements Buyers {
  readonly byAccount: boolean = false;
  protected readonly ledger: Ledger;
  protected readonly user: Field;
  protected readonly newUser: ReturnType<typeof compileNewUser>;

  constructor(scope: FieldScope, ledger: Ledger) {
    this.ledger = ledger;
    this.user = compileFields('user', scope);
    this.newUser = compileNewUser(scope);
  }

  sessionOf(request: Inbound): string | undefined {
    return this.user.read(request);
  }

  isNewVisitor(request: Request): boolean {
    return isNewVisitor(request, this.user.read(request));
  }

  needsLookup(_request: Inbound): boolean {
    return false;
  }

  identify(request: Inbound): Buyer | Refusal | Promise<Buyer | Refusal> {
    const id = orUnreadable(() => this.user.read(request));
    return id instanceof Unreadable ? id.refusal : { id };
  }

  idOfAccount(account: string): string {
    return account;
  }

  lockIds(_buyer: Buyer): string[] {
    return [];
  }

  followSession(guest: string, answer: ReadonlyHeaders, sales?: readonly Sale[]): Promise<unknown> | undefined {
    const next = this.newUser(answer);
    if (sales) return followUser(sales, guest, next);
    if (next === undefined || next === guest) return undefined;
    return this.salesOf(guest).then((sales) => followUser(sales ?? [], guest, next));
  }

  async followLogin(request: Inbound, answer: ReadonlyHeaders): Promise<Buyer | undefined> {
    const [user, other] = this.user.readAll(request);
    const moving = user !== undefined && other === undefined && this.followSession(user, answer);
    return moving ? moving.then(() => ({ id: this.newUser(answer) })) : undefined;
  }

  onMove(_listener: (from: string, to: string) => void): void {}

  setLookup(_lookup: AccountLookup): void {
    throw new OptionError('expected a top-level "account" whose "plugin" names this one');
  }

  /** Undefined during an outage. */
  protected async salesOf(user: string): Promise<readonly Sale[] | undefined> {
    const sales = await this.ledger.salesOf({ user });
    return sales instanceof Refusal ? undefined : sales;
  }
}
