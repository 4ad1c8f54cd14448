import { LRUCache } from 'lru-cache';
import { type Headers, type Inbound, type ReadonlyHeaders, Reply } from 'sluice-gateway/sdk';
import { variantKey } from './asking.js';
import { ageOf } from './policy.js';

/** What an entry costs beyond its text: objects, and the ready bytes of its head. */
const OVERHEAD = 1024;

/** After an answer that could not be shared, requests for it do not wait for each other for this long. */
const UNSHARED_FOR = 5000;

export class Page {
  readonly expiresAt: number;
  readonly size: number;
  readonly #status: number;
  readonly #headers: Headers;
  readonly #body: Buffer;
  readonly #bornAt: number;
  #age = -1;
  #reply: Reply | undefined;

  constructor(status: number, headers: ReadonlyHeaders, body: Buffer, now: number, lifetime: number) {
    this.#status = status;
    this.#headers = headers.filter((name) => !name.startsWith('sluice-'));
    // Its own memory: a small buffer is a slice of a pool, and would keep all of that.
    this.#body = Buffer.alloc(body.length, body);
    this.#bornAt = now - ageOf(headers) * 1000;
    this.expiresAt = now + lifetime;
    this.size = body.length + 2 * headers.lines.join('').length;
  }

  /** The same object for a whole second, so that its bytes are made once. */
  reply(now: number): Reply {
    const age = Math.max(0, Math.floor((now - this.#bornAt) / 1000));
    if (!this.#reply || age !== this.#age) {
      this.#age = age;
      this.#headers.set('Age', String(age));
      this.#reply = new Reply(this.#status, this.#headers, this.#body, 'hit');
    }
    return this.#reply;
  }
}

type Item = Page | { vary: readonly string[] } | { unsharedUntil: number };

/** Pages by key, within a number of bytes. The least recently used go first. */
export class Shelf {
  readonly #items: LRUCache<string, Item>;

  constructor(maxSize: number) {
    const sizeCalculation = (item: Item, key: string) => OVERHEAD + key.length + (item instanceof Page ? item.size : 0);
    this.#items = new LRUCache({ maxSize, sizeCalculation });
  }

  get bytes(): number {
    return this.#items.calculatedSize;
  }

  /** A fresh page, or else the key under which this request's variant would be, as far as is known. */
  find(page: string, request: Inbound, now: number): Page | string {
    let key = page;
    let item = this.#items.get(key);
    if (item && 'vary' in item) {
      key = variantKey(page, item.vary, request);
      item = this.#items.get(key);
    }
    return item instanceof Page && now < item.expiresAt ? item : key;
  }

  put(page: string, vary: readonly string[], request: Inbound, stored: Page): void {
    if (vary.length > 0) this.#items.set(page, { vary });
    this.#items.set(vary.length > 0 ? variantKey(page, vary, request) : page, stored);
  }

  markUnshared(flight: string, now: number): void {
    this.#items.set(flight, { unsharedUntil: now + UNSHARED_FOR });
  }

  isUnshared(flight: string, now: number): boolean {
    const item = this.#items.get(flight);
    return item !== undefined && 'unsharedUntil' in item && now < item.unsharedUntil;
  }

  unmark(flight: string): void {
    this.#items.delete(flight);
  }
}
