/** Shops take an e-mail address in any letter case. Other ids are exact. */
export const foldId = (id: string): string => (id.includes('@') ? id.toLowerCase() : id);

/** The ids of some buyers, such as their accounts, each once. */
export class IdList {
  readonly #ids: ReadonlySet<string>;

  constructor(ids: readonly string[]) {
    this.#ids = new Set(ids.map(foldId));
  }

  get size(): number {
    return this.#ids.size;
  }

  has(id: string): boolean {
    return this.#ids.has(foldId(id));
  }

  [Symbol.iterator](): Iterator<string> {
    return this.#ids.values();
  }
}
