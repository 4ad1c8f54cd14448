import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { parseDocument } from 'yaml';

const SLUICE = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url));
export const PLAIN_CONFIG = fileURLToPath(new URL('../../gateway.yaml', import.meta.url));
export const ROOM_CONFIG = fileURLToPath(new URL('room.yaml', import.meta.url));

/** The demo, as the person started it. */
export const COMMAND = process.env.npm_lifecycle_event === 'start' ? 'npm start --' : 'sluice demo';

const OTHER_PORTS = `Stop what is listening there, or choose other ports:
  SLUICE_LISTEN=127.0.0.1:8081 SLUICE_ADMIN_LISTEN=127.0.0.1:9091 ${COMMAND.replace(' --', '')}`;

/** Mistakes in the file are left for the gateway to report, which it does better. */
export const configuredStock = (file) =>
  Number(parseDocument(readFileSync(file, 'utf8')).getIn(['sales', 'phone', 'stock']));

/**
 * Runs `sluice start` before the shop, with an empty ledger so that each run is a new sale.
 * `ended` settles when the process and its folder are gone, and rejects if the gateway failed.
 */
export async function startGateway(shop, file, env) {
  const stateDir = mkdtempSync(join(tmpdir(), 'sluice-demo-'));
  const child = spawn(process.execPath, [SLUICE, 'start', '-c', file], {
    env: { ...env, ...process.env, SLUICE_STATE_DIR: stateDir, SHOP_URL_1: shop.urls[0], SHOP_URL_2: shop.urls[1] },
    stdio: ['ignore', 'pipe', 'pipe'],
  });

  const ended = Promise.all([once(child, 'close'), text(child.stderr)]).then(([[code, signal], errors]) => {
    rmSync(stateDir, { recursive: true, force: true });
    // Ctrl-C reaches the child too, perhaps before it is ready to catch it.
    if (code === 0 || signal === 'SIGINT') return;
    const advice = errors.includes('EADDRINUSE') ? OTHER_PORTS : '';
    throw new Error(`The gateway stopped (${signal ?? `exit code ${code}`}).\n${errors}${advice}`.trim());
  });

  const listening = new Promise((resolve) => {
    createInterface({ input: child.stdout }).on('line', (line) => {
      const entry = JSON.parse(line);
      if (entry.msg === 'listening') resolve(entry);
      else if (entry.level !== 'info') console.error(line);
    });
  });

  const addresses = await Promise.race([listening, ended]);
  if (!addresses) throw new Error('The gateway was stopped before it was ready.');
  return {
    url: addresses.url,
    adminUrl: addresses.admin,
    ended,
    stop() {
      child.kill('SIGTERM');
      return ended;
    },
  };
}
