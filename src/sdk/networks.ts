import ipaddr from 'ipaddr.js';
import { parsed } from './values.js';

/** A range of addresses, as numbers. An IPv4 address has its place in IPv6's `::ffff:0:0/96`. */
export interface Network {
  readonly first: bigint;
  readonly last: bigint;
}

const IPV4 = 0xffffn << 32n;
const LAST_IPV4 = IPV4 + 0xffff_ffffn;

function numberOf(address: ipaddr.IPv4 | ipaddr.IPv6): bigint {
  const number = BigInt(`0x${Buffer.from(address.toByteArray()).toString('hex')}`);
  return address.kind() === 'ipv4' ? IPV4 + number : number;
}

/** `10.0.0.0/8`, `2001:db8::/32`, or one address. */
export const network = () =>
  parsed('an address or a range such as 10.0.0.0/8', (written): Network | undefined => {
    const [host = ''] = written.split('/');
    if (!ipaddr.IPv4.isValidFourPartDecimal(host) && !ipaddr.IPv6.isValid(host)) return undefined;
    const bits = host.includes(':') ? 128 : 32;
    const range = written === host ? `${host}/${bits}` : written;
    if (!ipaddr.isValidCIDR(range)) return undefined;
    const [address, prefix] = ipaddr.parseCIDR(range);
    const rest = (1n << BigInt(bits - prefix)) - 1n;
    return { first: numberOf(address) & ~rest, last: numberOf(address) | rest };
  });

/** The number of an IPv4 address in its one usual spelling, or else -1. */
export function ipv4Number(text: string): number {
  let number = 0;
  let parts = 0;
  let part = -1;
  for (let i = 0; i <= text.length; i++) {
    const digit = i < text.length ? text.charCodeAt(i) - 0x30 : -2;
    if (digit >= 0 && digit <= 9 && part !== 0) {
      part = part < 0 ? digit : part * 10 + digit;
    } else if (digit === -2 && part >= 0 && part <= 255) {
      number = number * 256 + part;
      parts++;
      part = -1;
    } else {
      return -1;
    }
  }
  return parts === 4 ? number : -1;
}

/** A set of ranges. A look-up is a binary search. */
export class Networks {
  /** Where each run of addresses starts, and the first address after it, in order. */
  readonly #edges: bigint[] = [];
  readonly #ipv4Edges: number[];

  constructor(networks: Iterable<Network>) {
    const edges = this.#edges;
    for (const { first, last } of [...networks].sort((a, b) => (a.first < b.first ? -1 : 1))) {
      const end = edges.at(-1) ?? -1n;
      if (first > end) edges.push(first, last + 1n);
      else if (last >= end) edges[edges.length - 1] = last + 1n;
    }
    this.#ipv4Edges = edges.map((edge) =>
      Number((edge < IPV4 ? IPV4 : edge > LAST_IPV4 ? LAST_IPV4 + 1n : edge) - IPV4),
    );
  }

  has(ip: string): boolean {
    const number = ipv4Number(ip);
    if (number >= 0) return this.hasIpv4(number);
    return this.#edges.length > 0 && ipaddr.isValid(ip) && isInside(this.#edges, numberOf(ipaddr.process(ip)));
  }

  hasIpv4(number: number): boolean {
    return isInside(this.#ipv4Edges, number);
  }
}

function isInside<T extends number | bigint>(edges: readonly T[], value: T): boolean {
  let low = 0;
  for (let high = edges.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if ((edges[middle] as T) <= value) low = middle + 1;
    else high = middle;
  }
  return low % 2 === 1;
}
