import type { Clock, Headers, Inbound, Outcome, ReadonlyHeaders, Watcher } from 'sluice-gateway/sdk';
import { askInKeyedCoding, askUnconditionally, effectiveVary } from './asking.js';
import type { Flights } from './flights.js';
import { lifetime, membersOf, type PolicyOptions } from './policy.js';
import { Page, type Shelf } from './shelf.js';

export interface Cache {
  readonly options: PolicyOptions & { max_entry_size: number };
  readonly shelf: Shelf;
  readonly flights: Flights;
  readonly clock: Clock;
}

export interface Miss {
  readonly request: Inbound;
  readonly page: string;
  /** The key of those who could share this request's answer. */
  readonly flight: string;
  /** It carries credentials to the shop. */
  readonly personal: boolean;
}

/** Watches one request to the shop, and stores its answer if everyone may have it. */
export class Fetch implements Watcher {
  keepBody = 0;
  readonly #cache: Cache;
  readonly #miss: Miss;
  #leading: boolean;
  #head: { status: number; headers: ReadonlyHeaders; lifetime: number } | undefined;

  constructor(cache: Cache, miss: Miss, leading: boolean) {
    this.#cache = cache;
    this.#miss = miss;
    this.#leading = leading;
    askInKeyedCoding(miss.request);
    if (leading) askUnconditionally(miss.request);
  }

  onHead(status: number, headers: Headers): void {
    const { options, shelf, clock } = this.#cache;
    // The session of an anonymous visitor would replace the client's own.
    if (options.force) headers.delete('set-cookie');
    const head = {
      status,
      headers: headers.filter(() => true),
      lifetime: lifetime(status, headers, this.#miss.personal, options),
    };
    const endless = headers.get('content-type')?.startsWith('text/event-stream');
    if (head.lifetime > 0 && !endless) {
      this.#head = head;
      this.keepBody = options.max_entry_size;
      return;
    }
    if (this.#leading && status < 500) shelf.markUnshared(this.#miss.flight, clock.now());
    this.#land();
  }

  onEnd({ delivery, fault, body }: Outcome): void {
    const { options, shelf, flights, clock } = this.#cache;
    const { request, page, flight } = this.#miss;
    if (this.#head && body && body.length <= options.max_entry_size) {
      const { status, headers, lifetime } = this.#head;
      const vary = effectiveVary(membersOf(headers, 'vary'), options.force);
      shelf.put(page, vary, request, new Page(status, headers, body, clock.now(), lifetime));
      shelf.unmark(flight);
    } else if (this.#head && this.#leading) {
      shelf.markUnshared(flight, clock.now());
    }
    if (this.#leading && delivery === 'unsent' && fault !== 'upstream') flights.handOver(flight);
    else this.#land();
  }

  #land(): void {
    if (this.#leading) this.#cache.flights.land(this.#miss.flight);
    this.#leading = false;
  }
}
