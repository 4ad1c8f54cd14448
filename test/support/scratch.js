import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** An empty folder that goes when the test ends. Teardowns run last first, so what uses it has stopped by then. */
export function scratchFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-test-'));
  t.teardown(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

const given = new Set();

/**
 * For a server that cannot take port 0, or must come back on the same port. It lies below the range that the kernel
 * gives to outgoing connections, so none of those can take it meanwhile. Each parallel test file has its own range.
 */
export async function freePort() {
  for (;;) {
    const port = 10_000 + (Number(process.env.TAP_JOB_ID ?? 9) % 10) * 2000 + randomInt(2000);
    if (given.has(port)) continue;
    given.add(port);
    const server = createServer().listen(port, '127.0.0.1');
    if (await once(server, 'listening').catch(() => false)) return once(server.close(), 'close').then(() => port);
  }
}
