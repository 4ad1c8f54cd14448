import ipaddr from 'ipaddr.js';
import { LRUCache } from 'lru-cache';
import type { Config } from '../../config/config.js';
import { type Sender, senderAt } from '../../fields/request.js';
import type { Headers } from '../../sdk/index.js';
import { ipv4Number, type Network, Networks } from '../../sdk/networks.js';

/** No real chain of proxies is longer. */
const MAX_HOPS = 32;

export interface ParsedAddress {
  readonly ip: string;
  readonly network: string;
  readonly trusted: boolean;
}

/** The other end of a connection. On its own it is the sender of every request that comes from there. */
export type Peer = ParsedAddress & Sender;

/** Works out who sent a request, believing only `trusted_proxies`. */
export class ClientAddressResolver {
  readonly #trusted: Networks;
  // Parsing any other than a plain IPv4 address costs about as much as the rest of a refusal.
  readonly #known = new LRUCache<string, ParsedAddress>({ max: 50_000 });

  constructor(trusted: readonly Network[]) {
    this.#trusted = new Networks(trusted);
  }

  peer(remoteAddress: string): Peer {
    const { ip, network, trusted } = this.address(remoteAddress) ?? { ip: '', network: '', trusted: false };
    return { ip, network, trusted, peer: ip };
  }

  /** The rightmost untrusted hop of X-Forwarded-For. The client could have forged all that is to its left. */
  sender(peer: Peer, headers: Headers): Sender {
    if (!peer.trusted) return peer;
    const lines = headers.all('x-forwarded-for');
    const hops = lines.length === 1 ? (lines[0] as string) : lines.join();
    let client: ParsedAddress = peer;
    for (let end = hops.length, count = 0; client.trusted && end > 0 && count < MAX_HOPS; count++) {
      let start = end;
      while (start > 0 && hops.charCodeAt(start - 1) !== 0x2c) start--;
      const hop = this.address(hops.slice(start, end).trim());
      if (!hop) break;
      client = hop;
      end = start - 1;
    }
    return { peer: peer.ip, ip: client.ip, network: client.network };
  }

  protected address(written: string): ParsedAddress | undefined {
    const number = ipv4Number(written);
    if (number >= 0) return { ip: written, network: written, trusted: this.#trusted.hasIpv4(number) };
    const known = this.#known.get(written);
    if (known) return known;
    // Some proxies add the client's port.
    const bare = written.length > 64 ? '' : written.replace(/^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/, '$1$2');
    if (!ipaddr.isValid(bare)) return undefined;
    const ip = ipaddr.process(bare).toString();
    const address = { ip, network: senderAt(ip, ip).network, trusted: this.#trusted.has(ip) };
    // The key is copied, because a slice would keep the request's whole head in memory.
    this.#known.set(Buffer.from(written, 'latin1').toString('latin1'), address);
    return address;
  }
}

/** Also believes `client_ip_header`, if a trusted proxy sends it with one address. */
class NamedHeaderResolver extends ClientAddressResolver {
  readonly #name: string;
  /** CGI shops read "_" in a name as "-". */
  readonly #spellings: RegExp;

  constructor(trusted: readonly Network[], name: string) {
    super(trusted);
    this.#name = name;
    this.#spellings = new RegExp(`^${name.replace(/[-_]/g, '[-_]')}$`, 'i');
  }

  /** Drops from `headers` whatever it does not believe, since the shop may read that header too. */
  override sender(peer: Peer, headers: Headers): Sender {
    const [value, second] = peer.trusted ? headers.all(this.#name) : [];
    const client = value !== undefined && second === undefined ? this.address(value) : undefined;
    const isUnbelieved = (name: string) => this.#spellings.test(name) && !(client && name.toLowerCase() === this.#name);
    if (headers.lines.some((name, at) => at % 2 === 0 && isUnbelieved(name)))
      headers.retain((name) => !isUnbelieved(name));
    return client ? { peer: peer.ip, ip: client.ip, network: client.network } : super.sender(peer, headers);
  }
}

export const addressResolverFor = ({ trustedProxies, clientIpHeader }: Config): ClientAddressResolver =>
  clientIpHeader ? new NamedHeaderResolver(trustedProxies, clientIpHeader) : new ClientAddressResolver(trustedProxies);
