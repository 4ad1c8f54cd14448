import { hash } from 'node:crypto';
import type { BrokerMessage } from '../../sdk/brokers.js';
import { type SaleEvent, seqOf } from '../model/events.js';
import { describeClaim } from '../model/summary.js';

// An event as its receivers see it. Every sink sends the same id and the same body.

/** Such as `claim.sold`. A plugin's type is whole already. */
export const typeOf = ({ type, claim, key }: SaleEvent): string =>
  key === undefined ? `${claim ? 'claim' : 'sale'}.${type}` : type;

/** `types` has whole types, and patterns such as `claim.*`. */
export function isWanted(event: SaleEvent, types: readonly string[] | undefined): boolean {
  if (!types) return true;
  const type = typeOf(event);
  return types.some((wanted) => (wanted.endsWith('*') ? type.startsWith(wanted.slice(0, -1)) : type === wanted));
}

function idOf(event: SaleEvent): string {
  const { id, at, key } = event;
  // A plugin may announce an event twice, so its id does not depend on its place in the stream.
  if (key !== undefined) return hash('sha256', `${typeOf(event)} ${key}`).slice(0, 32);
  // The embedded ledger has no nonces, and counts from 1 again when its folder is emptied, as after a rehearsal.
  return id.endsWith('-0') ? `${id}-${at}` : id;
}

export function messageFor(sale: string, event: SaleEvent): BrokerMessage {
  const { at, claim, stock, automatic, key, data } = event;
  const type = typeOf(event);
  const facts = data ? { key, ...JSON.parse(data) } : { claim: claim && describeClaim(claim), stock, automatic };
  return {
    id: `evt_${sale}_${idOf(event)}`,
    type,
    key: claim?.id ?? (key === undefined ? sale : `${sale}:${key}`),
    body: JSON.stringify({
      type,
      timestamp: new Date(at).toISOString(),
      data: { v: 1, sale, seq: seqOf(event.id), ...facts },
    }),
  };
}
