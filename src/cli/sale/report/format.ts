import { readOffset } from '../../../ledger/catalogue/import/time-zone.js';

export const number = (value: number): string => value.toLocaleString('en-US');

/** Such as `1 claim` or `1,200 claims`. */
export const counted = (value: number, noun: string): string => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;

/** A share that is neither nothing nor everything is never rounded to either. */
export function share(part: number, whole: number): string {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.1) return '< 0.1%';
  return percent > 99.9 && percent < 100 ? '> 99.9%' : `${percent.toFixed(1)}%`;
}

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
] as const;

/** In its two largest units, such as `2 min 5 s`. */
export function span(milliseconds: number): string {
  if (milliseconds < 59_950) return `${Number((milliseconds / 1000).toFixed(milliseconds < 1000 ? 3 : 1))} s`;
  let rest = Math.round(milliseconds / 1000);
  const parts = UNITS.map(([unit, seconds]) => {
    const count = Math.floor(rest / seconds);
    rest %= seconds;
    return count > 0 ? `${count} ${unit}` : '';
  });
  const largest = parts.findIndex(Boolean);
  return parts
    .slice(largest, largest + 2)
    .join(' ')
    .trim();
}

/** Such as `2027-01-01 10:00:00`, in a time zone. */
export function clockIn(zone: string): (time: number) => string {
  const offset = readOffset(zone);
  const timeZone = offset === undefined ? zone : 'UTC';
  // Swedish writes dates as ISO 8601 does.
  const { format } = new Intl.DateTimeFormat('sv-SE', { dateStyle: 'short', timeStyle: 'medium', timeZone });
  return (time) => format(time + (offset ?? 0));
}
