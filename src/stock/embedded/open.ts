import type { EventsConfig } from '../../config/config.js';
import type { Clock, Log } from '../../sdk/index.js';
import { prepareStateDir } from '../state-dir.js';
import { takeCustody } from './custody.js';
import { RemoteStore, serveVisitor } from './remote.js';
import { EmbeddedStore } from './store.js';

/** The embedded ledger in `stateDir`: our own, or a way to the process that already has it. */
export async function openEmbedded(
  stateDir: string,
  clock: Clock,
  log: Log,
  events?: EventsConfig,
): Promise<EmbeddedStore | RemoteStore> {
  const gateway = prepareStateDir(stateDir);
  let store: EmbeddedStore | undefined;
  const custody = await takeCustody(stateDir, (socket) => {
    if (store) serveVisitor(socket, store).catch(() => socket.destroy());
    else socket.end();
  });
  if ('keeper' in custody) return new RemoteStore(custody.keeper);
  store = new EmbeddedStore({ stateDir, gateway, clock, log, events, unlock: custody.release });
  return store;
}
