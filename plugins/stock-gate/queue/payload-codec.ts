import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { Headers, type Keyring, Reply } from 'sluice-gateway/sdk';

// Queued requests and the shop's answers hold cookies, so they are stored sealed. docs/storage.md has the format.

const FORMAT = 1;
/** An order for a broker lacks most of its headers. Earlier versions cannot read this format, so never send it to the shop. */
const BROKER_FORMAT = 2;

export const MAX_ANSWER_BYTES = 256 * 1024;

export interface OrderPayload {
  route: string;
  method: string;
  target: string;
  headers: readonly string[];
  ip: string;
  peer: string;
  user: string;
  /** Claims in other sales that go with this request. */
  riders: readonly { sale: string; id: string }[];
  /** The order's `Basket.soleLine`, if its gate has a `sold_out` rule. */
  sole?: { sale: string; quantity: number; sku?: string; buyer: string };
  /** Only an order for a broker has this. */
  message?: MessageFacts;
}

/** What a broker's consumer is told besides the request. */
export interface MessageFacts {
  /** The buyer's id, unless it could be a credential. */
  user: string | undefined;
  contentType: string | undefined;
  acceptedAt: number;
  /** One for each of `riders`, and then the order's own. */
  lines: readonly { sale: string; sku: string | undefined; quantity: number }[];
}

export class PayloadCodec {
  readonly #keyring: Keyring;

  constructor(keyring: Keyring) {
    this.#keyring = keyring;
  }

  sealOrder(id: string, order: OrderPayload, body: Buffer | undefined): string {
    return this.#keyring.seal(pack(order, body, order.message ? BROKER_FORMAT : FORMAT), `request ${id}`);
  }

  openOrder(id: string, sealed: string): [OrderPayload, Buffer | undefined] | undefined {
    return unpack<OrderPayload>(this.#keyring.open(sealed, `request ${id}`));
  }

  sealAnswer(id: string, status: number, headers: Headers, body: Buffer): string {
    return this.#keyring.seal(
      deflateRawSync(pack({ status, headers: headers.lines }, body), { level: 1 }),
      `answer ${id}`,
    );
  }

  openAnswer(id: string, sealed: string): Reply | undefined {
    const bytes = this.#keyring.open(sealed, `answer ${id}`);
    const [head, body = Buffer.alloc(0)] =
      unpack<{ status: number; headers: string[] }>(bytes && inflateRawSync(bytes)) ?? [];
    if (!head) return undefined;
    const headers = Headers.parsed(head.headers).filter((name) => name !== 'cdn-cache-control');
    headers.set('Cache-Control', 'no-store');
    return new Reply(head.status, headers, body, 'served');
  }
}

function pack(head: object, body: Buffer | undefined, v = FORMAT): Buffer {
  const line = Buffer.from(JSON.stringify({ v, ...head }));
  return body ? Buffer.concat([line, Buffer.from('\n'), body]) : line;
}

function unpack<Head>(bytes: Buffer | undefined): [Head, Buffer | undefined] | undefined {
  if (!bytes) return undefined;
  const end = bytes.indexOf('\n');
  const head = JSON.parse(bytes.toString('utf8', 0, end < 0 ? undefined : end));
  return head.v === FORMAT || head.v === BROKER_FORMAT
    ? [head, end < 0 ? undefined : bytes.subarray(end + 1)]
    : undefined;
}
