import { hash } from 'node:crypto';
import { Fingerprint, foldSku, type Host } from 'sluice-gateway/sdk';

const PUBLIC_FIELD = /^(?:ip|method|host|path|param\..*)$/;
const BUYER_FIELD = /^(?:user|account|cookie\..*)$/;
const MAX_VALUE_LENGTH = 100;

/** With no seed, so that all gateways agree. */
const fingerprint = new Fingerprint();

/** A key as the admin port shows it. `value` is null where it could be a secret. */
export interface Description {
  readonly id: string;
  readonly by: readonly string[];
  readonly value: string | null;
}

export const ID = /^[\da-f]{32}$/;

/** An id begins with its key's hint. */
export const hintIn = (id: string): number => Number.parseInt(id.slice(0, 7), 16);

/** What a key stands for, such as a buyer or an address. Limits with the same fields have the same subject. */
export class Subject {
  readonly by: readonly string[];
  readonly #name: string;
  readonly #space: number;

  constructor(by: readonly string[]) {
    this.by = by;
    this.#name = nameOf(by);
    this.#space = fingerprint.of(0, this.#name).high;
  }

  /** Far cheaper than the id, and enough to tell that most keys are not in a set. */
  hint(key: string): number {
    return fingerprint.of(this.#space, key).high >>> 4;
  }

  id(key: string): string {
    return this.hint(key).toString(16).padStart(7, '0') + hash('sha256', `${this.#name}\n${key}`).slice(0, 25);
  }

  describe(key: string, { fields, ledger }: Pick<Host, 'fields' | 'ledger'>): Description {
    const { by } = this;
    const userInPath = fields.userFields.some((field) => /\b(?:path|param)\b/.test(field));
    const isPublic = (field: string) => PUBLIC_FIELD.test(field) && !(userInPath && field.startsWith('pa'));
    // Shops number their accounts as they do their products, so a buyer's id may equal a SKU.
    const namesBuyer = (field: string) =>
      BUYER_FIELD.test(field) || fields.userFields.some((user) => nameOf([user]) === nameOf([field]));
    const isSku = () => key === foldSku(key) && ledger.catalogue.has(key) && !by.some(namesBuyer);
    const shown = by.length === 1 && (by.every(isPublic) || isSku());
    // Copied, because a slice would keep a request's whole head in memory.
    return { id: this.id(key), by, value: shown ? Buffer.from(key.slice(0, MAX_VALUE_LENGTH)).toString() : null };
  }
}

export const nameOf = (by: readonly string[]): string =>
  by.map((field) => (field.startsWith('header.') ? field.toLowerCase() : field)).join(' ');
