const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const twoDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });

export const count = (value: number): string => whole.format(value);
export const compact = (value: number): string => brief.format(value);
export const rate = (value: number): string => (value < 10 ? twoDigits : whole).format(value);
export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
export const atLeast = (amount: string, hasMore = false): string => (hasMore ? `over ${amount}` : amount);
export const words = (name: string): string => name.replaceAll('_', ' ');
export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
export const timeOfDay = (time: number | string): string => new Date(time).toLocaleTimeString('en-GB');

const dayAndSecond = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'medium' });

/** In this browser's time zone. Today's date is left out. */
export function dateAndTime(time: number | string): string {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? timeOfDay(time) : dayAndSecond.format(date);
}

/** Never rounds some to none, or most to all. */
export function percent(part: number, all: number): string {
  if (part === 0) return '0%';
  if (part === all) return '100%';
  const share = (100 * part) / all;
  if (share < 0.1) return '<0.1%';
  return share > 99.9 ? '>99.9%' : `${share.toFixed(1)}%`;
}

export function duration(seconds: number): string {
  if (seconds < 1) return `${rate(seconds * 1000)}\u00a0ms`;
  if (seconds < 120) return `${rate(seconds)}\u00a0s`;
  return seconds < 7200 ? `${count(seconds / 60)}\u00a0min` : `${count(seconds / 3600)}\u00a0h`;
}
