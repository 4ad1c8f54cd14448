import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';

/** One more than a power of two, which gives a table of twice that power. */
const MAX_DESCRIPTORS = 8193;

/**
 * Linux doubles a process's table of file descriptors whenever it is full, and never shrinks it. In a process with
 * threads, each doubling blocks the caller for many milliseconds. This has it done before any buyer can wait for it.
 */
export function growDescriptorTable(connections: number): void {
  const descriptors: number[] = [];
  try {
    while (descriptors.length < Math.min(connections, MAX_DESCRIPTORS)) descriptors.push(openSync(devNull, 'r'));
  } catch {
    // The process may have no more, so its table is as large as it will ever be.
  }
  for (const descriptor of descriptors) closeSync(descriptor);
}
