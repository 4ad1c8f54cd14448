import { lock, unlock } from '../../../lib/spin-lock.js';

export const MAX_SERVERS = 256;

/** Enough for all servers to be replaced at once, with no newcomer in the slot of one that is leaving. */
export const SLOTS = 2 * MAX_SERVERS;

/** `_http._tcp.shop` has SRV records. */
export const isServiceName = (hostname: string): boolean => hostname.startsWith('_');

export interface ServerEndpoint {
  /** An IP address. */
  readonly host: string;
  readonly port: number;
  readonly priority: number;
  readonly weight: number;
}

export interface NamedEndpoint extends ServerEndpoint {
  /** The index of the configured server whose name led to it. */
  readonly name: number;
}

export interface ListedEndpoint extends NamedEndpoint {
  readonly slot: number;
}

export const addressOf = ({ host, port }: ServerEndpoint): string =>
  `${host.includes(':') ? `[${host}]` : host}:${port}`;

// The memory has these cells, a byte of health for each slot, and the list as JSON.
const LOCK = 0;
const VERSION = 1;
const LENGTH = 2;
const NEXT_SLOT = 3;
const HEALTH_AT = 16;
const LIST_AT = HEALTH_AT + SLOTS;
const MAX_ENTRY_BYTES = 160;

/** One upstream's discovered servers, in memory that all workers read and the lead worker writes. */
export class ServerTable {
  static readonly BYTES = LIST_AT + MAX_SERVERS * MAX_ENTRY_BYTES;
  readonly #cells: Int32Array;
  readonly #health: Uint8Array;
  readonly #list: Buffer;

  constructor(memory: SharedArrayBuffer) {
    this.#cells = new Int32Array(memory, 0, HEALTH_AT / 4);
    this.#health = new Uint8Array(memory, HEALTH_AT, SLOTS);
    this.#list = Buffer.from(memory, LIST_AT);
  }

  /** Zero until there is a list. */
  get version(): number {
    return Atomics.load(this.#cells, VERSION);
  }

  healthOf(slot: number): Uint8Array {
    return this.#health.subarray(slot, slot + 1);
  }

  read(): ListedEndpoint[] {
    lock(this.#cells, LOCK);
    const text = this.#list.toString('latin1', 0, this.#cells[LENGTH]);
    unlock(this.#cells, LOCK);
    return JSON.parse(text || '[]');
  }

  /** Takes up to `MAX_SERVERS`, each once. Those that stay keep their slots. Returns whether anything changed. */
  write(endpoints: readonly NamedEndpoint[]): boolean {
    const before = this.read();
    const slots = new Map(before.map((endpoint) => [addressOf(endpoint), endpoint.slot]));
    const taken = new Set(slots.values());
    const listed = endpoints.map(({ host, port, priority, weight, name }) => {
      const endpoint = { host, port, priority, weight, name };
      return { ...endpoint, slot: slots.get(addressOf(endpoint)) ?? this.#takeSlot(taken) };
    });
    const text = JSON.stringify(listed);
    if (text === JSON.stringify(before)) return false;
    lock(this.#cells, LOCK);
    this.#cells[LENGTH] = this.#list.write(text, 'latin1');
    Atomics.add(this.#cells, VERSION, 1);
    unlock(this.#cells, LOCK);
    return true;
  }

  /** Slots are taken in rotation, so that one is used again as late as possible. */
  #takeSlot(taken: Set<number>): number {
    let slot = this.#cells[NEXT_SLOT] as number;
    while (taken.has(slot)) slot = (slot + 1) % SLOTS;
    taken.add(slot);
    this.#cells[NEXT_SLOT] = (slot + 1) % SLOTS;
    this.#health[slot] = 0;
    return slot;
  }
}
