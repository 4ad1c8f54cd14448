import type { Announcement } from '../../sdk/index.js';
import type { AnnounceCommand } from '../model/events.js';

/** `claim.` and `sale.` begin the ledger's own types. */
export const ANNOUNCED_TYPE = /^(?!claim\.|sale\.)(?=.{3,64}$)[a-z][a-z0-9_]*(?:\.[a-z][a-z0-9_]*)+$/;
const KEY = /^[!-~]{1,128}$/;
const MAX_DATA_BYTES = 1024;
const ITEMS_PER_STEP = 500;
/** The members of a body's `data` that Sluice sets, or by which a receiver knows a claim's event. */
const RESERVED = ['v', 'sale', 'seq', 'key', 'claim'];

function checked({ key, data }: Announcement): AnnounceCommand['items'][number] {
  if (typeof key !== 'string' || !KEY.test(key))
    throw new RangeError("an event's key is 1 to 128 printable ASCII characters, without spaces");
  const json: string | undefined = JSON.stringify(data);
  if (!json?.startsWith('{') || Buffer.byteLength(json) > MAX_DATA_BYTES)
    throw new RangeError(`an event's data is an object of at most ${MAX_DATA_BYTES} bytes of JSON`);
  const reserved = RESERVED.find((name) => Object.hasOwn(data, name));
  if (reserved) throw new RangeError(`an event's data cannot have "${reserved}", which Sluice sets`);
  return { key, data: json };
}

/** The steps that add a plugin's events. It throws if any is not valid, so that none is added. */
export function announcingCommands(type: string, announcements: readonly Announcement[]): AnnounceCommand[] {
  if (!ANNOUNCED_TYPE.test(type))
    throw new RangeError('an event\'s type is like "ballot.won", and does not begin with "claim." or "sale."');
  const items = announcements.map(checked);
  return Array.from({ length: Math.ceil(items.length / ITEMS_PER_STEP) }, (_, index) => ({
    op: 'announce',
    type,
    items: items.slice(index * ITEMS_PER_STEP, (index + 1) * ITEMS_PER_STEP),
  }));
}
