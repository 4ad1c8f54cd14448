import { LRUCache } from 'lru-cache';
import type { Counter } from 'sluice-gateway/sdk';
import { type Item, Page, type Variants } from './page.js';
import { isUnder, namesOf, type Place } from './place.js';
import { isAbsence } from './policy.js';

/** What an entry's objects and its share of the index cost. */
const OVERHEAD = 1536;

/** The part of the memory for what a crawler can make without end, and what must not push real pages out. */
const SCRAPS = 1 / 8;

export type Shelved = Page | Variants;

export const itemOf = (shelved: Shelved): Item => (shelved instanceof Page ? shelved.data : shelved);

/** One worker's pages by key, within a number of bytes. The least recently used go first. */
export class Shelf {
  readonly maxSize: number;
  readonly #pages: LRUCache<string, Shelved>;
  readonly #absences: LRUCache<string, Shelved>;
  /** Until when a flight's answers are taken to be unshareable. */
  readonly #marks: LRUCache<string, number>;
  readonly #keysByName = new Map<string, Set<string>>();

  constructor(maxSize: number, evictions: Counter) {
    const part = (share: number) => Math.max(1, Math.floor(maxSize * share));
    const rules = {
      sizeCalculation: (shelved: Shelved, key: string) =>
        OVERHEAD + 4 * key.length + (shelved instanceof Page ? shelved.size : 0),
      dispose: (shelved: Shelved, key: string, reason: LRUCache.DisposeReason) => {
        if (reason === 'evict') evictions.add(1);
        this.#unindex(itemOf(shelved).place, key);
      },
    };
    this.maxSize = maxSize;
    this.#pages = new LRUCache({ maxSize: part(1 - SCRAPS), ...rules });
    this.#absences = new LRUCache({ maxSize: part(SCRAPS * 0.75), ...rules });
    this.#marks = new LRUCache({ maxSize: part(SCRAPS * 0.25), sizeCalculation: (_until, key) => 128 + key.length });
  }

  get bytes(): number {
    return this.#pages.calculatedSize + this.#absences.calculatedSize + this.#marks.calculatedSize;
  }

  get count(): number {
    return this.#pages.size + this.#absences.size;
  }

  get(key: string): Shelved | undefined {
    return this.#pages.get(key) ?? this.#absences.get(key);
  }

  /** 0 if there is nothing under the key. */
  versionOf(key: string): number {
    const shelved = this.get(key);
    return shelved ? itemOf(shelved).version : 0;
  }

  /** Returns whether it fitted. */
  put(key: string, item: Item): boolean {
    this.delete(key);
    const home = 'status' in item && isAbsence(item.status) ? this.#absences : this.#pages;
    home.set(key, 'vary' in item ? item : new Page(item));
    if (!home.has(key)) return false;
    for (const name of namesOf(item.place))
      this.#keysByName.set(name, (this.#keysByName.get(name) ?? new Set()).add(key));
    return true;
  }

  delete(key: string): void {
    this.#pages.delete(key);
    this.#absences.delete(key);
  }

  deleteNamed(name: string): void {
    for (const key of [...(this.#keysByName.get(name) ?? [])]) this.delete(key);
  }

  deleteUnder(prefix: string): void {
    for (const [key, item] of [...this.items()]) if (isUnder(item.place, prefix)) this.delete(key);
  }

  /** The most recently used pages come first. */
  *items(): Iterable<[string, Item]> {
    for (const home of [this.#pages, this.#absences]) for (const [key, shelved] of home) yield [key, itemOf(shelved)];
  }

  markUnshared(flight: string, until: number): void {
    this.#marks.set(flight, until);
  }

  unmark(flight: string): void {
    this.#marks.delete(flight);
  }

  isUnshared(flight: string, now: number): boolean {
    return now < (this.#marks.get(flight) ?? 0);
  }

  #unindex(place: Place, key: string): void {
    for (const name of namesOf(place)) {
      const keys = this.#keysByName.get(name);
      if (keys?.delete(key) && keys.size === 0) this.#keysByName.delete(name);
    }
  }
}
