import { type Bans, type Inbound, isRouteField, type Key, Unreadable } from 'sluice-gateway/sdk';
import type { BanList } from './bans.js';
import { nameOf, Subject } from './subject.js';

/** These say what was asked for, and not who asked. */
const NAMES_NO_CLIENT = /^(?:host|method|path)$/;

/** Shows other plugins the bans that mean a client, by the keys of one config's limits. */
export class ClientBans implements Bans {
  readonly #list: BanList;
  readonly #keys = new Map<string, { subject: Subject; key: Key }>();

  constructor(list: BanList) {
    this.#list = list;
  }

  add(by: readonly string[], key: Key): void {
    if (by.some(isRouteField) || by.every((field) => NAMES_NO_CLIENT.test(field))) return;
    this.#keys.set(nameOf(by), { subject: new Subject(by), key });
  }

  get any(): boolean {
    return this.#list.any;
  }

  has(request: Inbound): boolean {
    for (const { subject, key } of this.#keys.values())
      if (valuesOf(key, request).some((value) => this.#list.has(subject, value))) return true;
    return false;
  }

  idsOf(request: Inbound): string[] {
    return [...this.#keys.values()].flatMap(({ subject, key }) =>
      valuesOf(key, request).map((value) => subject.id(value)),
    );
  }

  watch(listener: (id: string) => void): () => void {
    return this.#list.board.watch((id, ban) => ban && listener(id));
  }
}

function valuesOf(key: Key, request: Inbound): string[] {
  try {
    return key.readAll(request).filter((value) => value !== undefined);
  } catch (error) {
    if (error instanceof Unreadable) return [];
    throw error;
  }
}
