import { hostname } from 'node:os';
import { replaceLastConfig } from '../admin/audit/last-config.js';
import { AuditLog } from '../admin/audit/log.js';
import { AdminServer } from '../admin/server.js';
import type { Monitor } from '../admin/war-room/monitor.js';
import type { AdminConfig } from '../config/config.js';
import { reloadRoutes } from './reload-routes.js';
import type { Reloader } from './reloader.js';
import type { Threads } from './threads.js';
import type { Worker } from './worker.js';

export interface Administration {
  /** Undefined if the config has no `admin`. Such a gateway still records its reloads in the audit log. */
  readonly url: string | undefined;
  listen(): Promise<void>;
  close(): Promise<void>;
}

/** The gateway's admin port and its audit log. Neither does anything before `listen`. */
export function createAdminPort(
  worker: Worker,
  threads: Threads,
  reloader: Reloader,
  monitor: Monitor,
  ready: () => boolean,
): Administration {
  const { config, log } = worker;
  const audit = new AuditLog(config, () => `${hostname()}:${worker.listener.address?.port ?? config.listen.port}`, log);
  const ownRoutes = reloadRoutes(reloader);
  const server =
    config.admin &&
    new AdminServer({
      get config() {
        return worker.config.admin as AdminConfig;
      },
      get ledger() {
        return worker.live.ledger;
      },
      log,
      audit,
      monitor,
      storeAddress: { redis: config.redis, stateDir: config.stateDir, events: undefined },
      ready,
      routes: () => [...(ready() ? ownRoutes : []), ...worker.live.routes.adminRoutes],
      isCustom: (route) => worker.live.routes.customAdminRoutes.has(route),
      hasAccounts: () => worker.config.account !== undefined,
      userFields: () => worker.config.user ?? [],
      samples: async () => [...(await threads.samples()), ...worker.samples(), ...reloader.samples()],
    });

  reloader.onReload = (trigger, { reload: { ok }, change }) => {
    if (ok) server?.adoptConfig();
    if (ok) replaceLastConfig(config.stateDir, reloader.describe().hash);
    // A request to the admin port makes its own entry, which has its caller.
    if (trigger === 'api') return;
    const error = ok ? undefined : 'refused';
    audit.record({ who: 'system', role: null, via: trigger, action: 'reload', ok, error, ...change });
  };

  function recordEditedStart(): void {
    const { hash } = reloader.describe();
    const last = replaceLastConfig(config.stateDir, hash) ?? hash;
    const change = { target: 'config', before: { hash: last }, after: { hash } };
    if (last !== hash) audit.record({ who: 'system', role: null, via: 'file', action: 'start', ok: true, ...change });
  }

  return {
    get url() {
      return server?.url;
    },
    async listen() {
      await server?.listen();
      audit.start();
      recordEditedStart();
    },
    async close() {
      await server?.close();
      await audit.close();
    },
  };
}
