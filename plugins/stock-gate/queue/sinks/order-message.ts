import { isUtf8 } from 'node:buffer';
import { Headers } from 'sluice-gateway/sdk';
import type { MessageFacts } from '../payload-codec.js';
import type { TakenOrder } from './sink.js';

function headersOf(lines: readonly string[]): Record<string, string> {
  const headers = Headers.parsed([...lines]);
  const names = lines.filter((_, at) => at % 2 === 0).map((name) => name.toLowerCase());
  return Object.fromEntries(names.map((name) => [name, headers.all(name).join(name === 'cookie' ? '; ' : ', ')]));
}

/** An order as a broker's consumer gets it. docs/queue.md describes it, and members may only be added. */
export function orderMessage({ order, body = Buffer.alloc(0), queued }: TakenOrder) {
  const { user, contentType, acceptedAt, lines } = order.message as MessageFacts;
  const ids = [...order.riders, queued].map(({ id }) => id);
  const encoding = isUtf8(body) ? 'utf8' : 'base64';
  return {
    id: queued.id,
    accepted_at: new Date(acceptedAt).toISOString(),
    buyer: queued.buyer,
    user: user ?? null,
    claims: lines.map(({ sale, sku = null, quantity }, at) => ({ id: ids[at], sale, sku, quantity })),
    route: order.route,
    method: order.method,
    target: order.target,
    headers: headersOf(order.headers),
    content_type: contentType ?? null,
    body: body.toString(encoding),
    body_encoding: encoding,
  };
}
