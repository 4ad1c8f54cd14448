import { BadCell } from './problems.js';
import { readOffset, type TimeZone } from './time-zone.js';

// Times as Excel, Numbers and Google Sheets write them.

export type DateOrder = 'day first' | 'month first';

export interface TimeConventions {
  /** For times that have no zone of their own. */
  zone: TimeZone | undefined;
  /** The orders that the file's dates prove, as 31/01/2027 does. */
  orders: ReadonlySet<DateOrder>;
}

const MAX_TIME_LENGTH = 80;
const EXAMPLE = '2027-01-31 10:00';
const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /;
const AFTERNOON = /^(?:p|下午|午後|오후)/;

const TIME =
  /^(?<date>.+?)(?:t|,? (?:at )?|(?<=日))(?<before>[上下]午|午[前後]|오[전후])? ?(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))? ?(?<after>[ap]\.? ?m\.?)? ?(?<offset>.*)$/;
const YEAR_FIRST = /^(?<year>\d{4}) ?[-/.年] ?(?<month>\d\d?) ?[-/.月] ?(?<day>\d\d?)[日.]?$/;
/** No country writes the month first with dots. */
const DOTTED = /^(?<day>\d\d?)\. ?(?<month>\d\d?)\. ?(?<year>\d{4}|\d\d)$/;
const DAY_AND_NAME = /^(?<day>\d\d?)(?:st|nd|rd|th|\.)?[ -](?<month>[a-z]{3,})\.?,?[ -](?<year>\d{4}|\d\d)$/;
const NAME_AND_DAY = /^(?<month>[a-z]{3,})\.? (?<day>\d\d?)(?:st|nd|rd|th)?,? (?<year>\d{4})$/;
const EITHER_ORDER = /^(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)(?!\d)/;

const simplified = (cell: string) => cell.normalize('NFKC').toLowerCase().replace(/\s+/g, ' ').replace(WEEKDAY, '');

/** The order that a cell's date must be in, if only one is possible. */
export function dateOrderOf(cell: string): DateOrder | undefined {
  const [, first, second] = EITHER_ORDER.exec(simplified(cell)) ?? [];
  if (Number(first) > 12 === Number(second) > 12) return undefined;
  return Number(first) > 12 ? 'day first' : 'month first';
}

/** A time, as the config file would have it. */
export function readTime(cell: string, { zone, orders }: TimeConventions): string | BadCell {
  const text = cell.length > MAX_TIME_LENGTH ? '' : simplified(cell);
  const parts = TIME.exec(text)?.groups;
  const day = readDate(parts?.date ?? text, orders);
  const bad = (reason: string) => new BadCell(cell, reason);
  if (/^\d{5}(?:[.,]\d+)?$/.test(text)) {
    return bad(`is a spreadsheet's serial number for a date; format the column as yyyy-mm-dd hh:mm, and save again`);
  }
  if (typeof day === 'string') return bad(day);
  if (!parts) return bad(`has no time of day; write it like ${EXAMPLE}, and check that the column's format shows it`);
  const time = timeOfDay(parts);
  if (time === undefined) return bad('has an hour that does not exist');

  if (parts.offset) {
    const offset = readOffset(parts.offset);
    if (offset === undefined)
      return bad('does not end in an offset such as +08:00; write one, or leave it out and use --zone');
    return new Date(day + time - offset).toISOString();
  }
  if (!zone)
    return bad(
      'has no time zone; name one for the import, such as Asia/Shanghai (--zone in a command), or add an offset such as +08:00',
    );
  const [instant, other] = zone.instantsOf(day + time);
  if (instant === undefined)
    return bad(`does not exist in ${zone.name}, where the clocks go forward; choose another time`);
  if (other !== undefined)
    return bad(`happens twice in ${zone.name}, where the clocks go back; add an offset such as +01:00`);
  return new Date(instant).toISOString();
}

/** The day's start as if in UTC, or else what is wrong. */
function readDate(text: string, orders: TimeConventions['orders']): number | string {
  let parts = (YEAR_FIRST.exec(text) ?? DOTTED.exec(text) ?? DAY_AND_NAME.exec(text) ?? NAME_AND_DAY.exec(text))
    ?.groups;
  const [whole, first = '', second = '', last = ''] = EITHER_ORDER.exec(text) ?? [];
  if (whole === text) {
    if (orders.size > 1)
      return `is in a file with both day-first and month-first dates; write them all like ${EXAMPLE}`;
    const order = dateOrderOf(text) ?? [...orders][0];
    if (!order && Number(first) !== Number(second) && Number(first) <= 12) {
      return `may have the day or the month first, and no other row decides it; write it like ${EXAMPLE}`;
    }
    parts =
      order === 'day first' ? { day: first, month: second, year: last } : { day: second, month: first, year: last };
  }
  if (!parts) return `is not a time such as ${EXAMPLE}`;

  const { day, month = '', year = '' } = parts;
  const fullYear = Number(year.padStart(4, '20'));
  // 27/01/15 is more likely a day in 2027 than one in 2015.
  if (year.length === 2 && fullYear < new Date().getFullYear() - 1)
    return `needs a year of four digits, as in ${EXAMPLE}`;
  const monthIndex = /\d/.test(month) ? Number(month) - 1 : MONTHS.findIndex((name) => name.startsWith(month));
  const date = new Date(Date.UTC(fullYear, monthIndex, Number(day)));
  const exists = fullYear >= 1970 && date.getUTCMonth() === monthIndex;
  return exists ? date.getTime() : `is no date in the calendar; write it like ${EXAMPLE}`;
}

/** Milliseconds since midnight. 24:00 is the day's end. */
function timeOfDay({
  hour,
  minute,
  second = '0',
  before,
  after,
}: Record<string, string | undefined>): number | undefined {
  const half = before ?? after;
  if (half && Number(hour) > 12) return undefined;
  const hours = half ? (Number(hour) % 12) + (AFTERNOON.test(half) ? 12 : 0) : Number(hour);
  const seconds = (hours * 60 + Number(minute)) * 60 + Number(second.replace(',', '.'));
  return seconds <= 86_400 ? Math.round(seconds * 1000) : undefined;
}

export const formatTime = (time: number): string => new Date(time).toISOString().replace('.000Z', 'Z');
