import type { Board } from 'sluice-gateway/sdk';
import { hintIn, type Subject } from './subject.js';

/** Limits impose no bans beyond this many, which leaves room for bans from the admin API. */
const MAX_AUTOMATIC_BANS = 10_000;

export interface Ban {
  readonly by: readonly string[] | null;
  readonly value: string | null;
  /** The limit that imposed it, or null for the admin API. */
  readonly limit: string | null;
}

/** The keys that are banned on every gateway, by id. One worker's steps share it, and it survives a reload. */
export class BanList {
  readonly board: Board<Ban>;
  /** The `Subject.hint` of every ban, and of some expired ones, to rule most keys out cheaply. */
  readonly #hints = new Set<number>();
  #watchers = 0;
  #unwatch: (() => void) | undefined;

  constructor(board: Board<Ban>) {
    this.board = board;
  }

  get any(): boolean {
    return this.board.size > 0;
  }

  get hasRoom(): boolean {
    return this.board.size < MAX_AUTOMATIC_BANS;
  }

  /** Watches the board until every caller has called the returned function. */
  watch(): () => void {
    if (this.#watchers++ === 0) {
      this.#gatherHints();
      this.#unwatch = this.board.watch((id) => {
        if (this.#hints.add(hintIn(id)).size > 2 * this.board.size) this.#gatherHints();
      });
    }
    return () => {
      if (--this.#watchers === 0) this.#unwatch?.();
    };
  }

  has(subject: Subject, key: string): boolean {
    return this.#hints.has(subject.hint(key)) && this.board.get(subject.id(key)) !== undefined;
  }

  #gatherHints(): void {
    this.#hints.clear();
    for (const { key } of this.board.entries()) this.#hints.add(hintIn(key));
  }
}
