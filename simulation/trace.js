import { scheduler } from './machine/scheduler.js';

let listener;

/** `onLine` gets everything that happens from now on. */
export function traceTo(onLine) {
  listener = onLine;
}

/** Anything but text is written as JSON. */
export function trace(...parts) {
  if (!listener) return;
  const words = parts.map((part) => (typeof part === 'string' ? part : JSON.stringify(part)));
  listener(`${scheduler.now.toFixed(1).padStart(8)} ${scheduler.process.name.padEnd(11)} ${words.join(' ')}`);
}
