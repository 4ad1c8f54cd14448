import { crc32 } from 'node:zlib';

const POINTS_PER_MEMBER = 160;

/**
 * A consistent-hash ring. A member's points depend only on its own name, so when one leaves, only its keys move.
 */
export class Ring<Member> {
  readonly #hashes: Uint32Array;
  readonly #owners: Member[];
  readonly #size: number;
  readonly #orders: (readonly Member[])[] = [];

  constructor(members: readonly Member[], addressOf: (member: Member) => { host: string; port: string }) {
    const points = members.flatMap((member) => {
      const { host, port } = addressOf(member);
      const base = crc32(`${host}\0${port}`);
      const previous = Buffer.alloc(4);
      return Array.from({ length: POINTS_PER_MEMBER }, () => {
        const hash = crc32(previous, base);
        previous.writeUInt32LE(hash);
        return { hash, member };
      });
    });
    points.sort((a, b) => a.hash - b.hash);
    this.#hashes = Uint32Array.from(points, ({ hash }) => hash);
    this.#owners = points.map(({ member }) => member);
    this.#size = members.length;
  }

  /** All members: the key's own first, then those that it would move to, in turn. */
  order(key: string): readonly Member[] {
    const hash = crc32(key);
    let low = 0;
    let high = this.#hashes.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#hashes[middle] as number) < hash) low = middle + 1;
      else high = middle;
    }
    this.#orders[low] ??= this.#walkFrom(low);
    return this.#orders[low] as readonly Member[];
  }

  #walkFrom(point: number): Member[] {
    const order = new Set<Member>();
    for (let at = point; order.size < this.#size; at++) order.add(this.#owners[at % this.#owners.length] as Member);
    return [...order];
  }
}
