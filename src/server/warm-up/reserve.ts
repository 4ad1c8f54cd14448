import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import type { SharedMemory } from '../../lib/shared-memory.js';

// What the kernel would otherwise hand out piece by piece, while the first buyers wait.

/** One more than a power of two, which gives a table of twice that power. */
const MAX_DESCRIPTORS = 8193;

const PAGE_BYTES = 4096;
const MAX_RESIDENT_BYTES = 64 * 2 ** 20;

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

/** Each new buyer lands on a random page of a table such as rate-limit's, and a page's first use costs a fault. */
export function makeResident({ blocks }: SharedMemory): void {
  let bytesLeft = MAX_RESIDENT_BYTES;
  for (const block of blocks.values()) {
    if (block.byteLength > bytesLeft) continue;
    bytesLeft -= block.byteLength;
    const bytes = new Uint8Array(block);
    // Adding zero is a write that changes nothing, whatever other workers do meanwhile.
    for (let at = 0; at < bytes.length; at += PAGE_BYTES) Atomics.add(bytes, at, 0);
  }
}
