import type { LimitKey } from './figures.js';

/** These say what was asked for, and not who asked. A ban on them would shut a page for everybody. */
const NAMES_NO_CLIENT = /^(?:host|method|path)$/;

/** A value that could be a secret is not sent, and the start of its hash stands in. */
export const nameOfKey = ({ id, by, value }: LimitKey): string =>
  `${by?.join(' + ') || 'key'} ${value ?? `#${id.slice(0, 8)}`}`;

export const mayBan = ({ by }: LimitKey): boolean => by?.some((field) => !NAMES_NO_CLIENT.test(field)) === true;

/** Whom a ban of the key refuses. */
export function whomItHits({ by, value }: LimitKey): string {
  const fields = by ?? [];
  const buyer = fields.find((field) => field === 'user' || field === 'account');
  const client = buyer ?? fields.find((field) => field === 'ip');
  const others = fields.filter((field) => field !== client).join(' and ');
  if (!client)
    return `everyone whose request has ${value === null ? `that ${others}` : `${others} ${value}`}, whoever they are`;
  const address = value === null ? 'one address' : `the address ${value}`;
  const who = buyer ? 'one buyer' : `everyone at ${address}, which may be a whole office or mobile network`;
  return others ? `${who}, in requests with the same ${others}` : who;
}
