import ipaddr from 'ipaddr.js';
import { LRUCache } from 'lru-cache';
import type { Network } from '../config/config.js';
import type { Sender } from '../runtime/request.js';
import type { ReadonlyHeaders } from '../sdk/index.js';

/** No real chain of proxies is longer. */
const MOST_HOPS = 32;

export interface Address {
  readonly ip: string;
  readonly network: string;
  readonly trusted: boolean;
}

/** The other end of a connection. On its own it is the sender of every request that comes from there. */
export type Peer = Address & Sender;

/** Works out who sent a request, believing only `trusted_proxies`. */
export class Senders {
  readonly #trusted: readonly Network[];
  // Parsing an address costs about as much as the rest of a refusal.
  readonly #known = new LRUCache<string, Address>({ max: 50_000 });

  constructor(trusted: readonly Network[]) {
    this.#trusted = trusted;
  }

  peer(remoteAddress: string): Peer {
    const { ip, network, trusted } = this.#address(remoteAddress) ?? { ip: '', network: '', trusted: false };
    return { ip, network, trusted, peer: ip };
  }

  /** The rightmost hop that is not trusted: all that stands to its left is the client's own invention. */
  sender(peer: Peer, headers: ReadonlyHeaders): Sender {
    if (!peer.trusted) return peer;
    const hops = headers.all('x-forwarded-for').join(',').split(',').slice(-MOST_HOPS);
    let client: Address = peer;
    while (client.trusted && hops.length > 0) {
      const hop = this.#address(hops.pop() as string);
      if (!hop) break;
      client = hop;
    }
    return { peer: peer.ip, ip: client.ip, network: client.network };
  }

  #address(written: string): Address | undefined {
    const known = this.#known.get(written);
    if (known) return known;
    // Some proxies add the client's port.
    const bare = written.length > 64 ? '' : written.trim().replace(/^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/, '$1$2');
    if (!ipaddr.isValid(bare)) return undefined;
    const parsed = ipaddr.process(bare);
    const ip = parsed.toString();
    const address = {
      ip,
      network: parsed instanceof ipaddr.IPv6 ? `${new ipaddr.IPv6([...parsed.parts.slice(0, 4), 0, 0, 0, 0])}/64` : ip,
      trusted: this.#trusted.some((range) => range[0].kind() === parsed.kind() && parsed.match(range)),
    };
    // The key is copied, because a slice would keep the request's whole head in memory.
    this.#known.set(Buffer.from(written, 'latin1').toString('latin1'), address);
    return address;
  }
}
