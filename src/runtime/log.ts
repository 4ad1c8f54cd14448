import { isatty } from 'node:tty';
import { pino } from 'pino';
import pretty from 'pino-pretty';
import type { Log } from '../sdk/index.js';

const QUIET_PERIOD = 10_000;

/** JSON lines, or readable text on a terminal. Every thread writes straight to the descriptor. */
export function createLog(level: string, descriptor: 1 | 2 = 1): Log {
  const destination = isatty(descriptor)
    ? pretty({ destination: descriptor, sync: true, singleLine: true })
    : pino.destination({ fd: descriptor, sync: true });
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters }, destination);
}

/** For what every request of a flood could cause: writes at most one line in ten seconds, and counts the rest. */
export function sparingly(write: (facts: object) => void): (facts: object) => void {
  let quietUntil = 0;
  let unlogged = 0;
  return (facts) => {
    if (performance.now() < quietUntil) {
      unlogged++;
      return;
    }
    write(unlogged > 0 ? { ...facts, unlogged } : facts);
    quietUntil = performance.now() + QUIET_PERIOD;
    unlogged = 0;
  };
}
