import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { apply } from '../test/support/editable.js';
import { sluice, spawnGateway } from '../test/support/gateway.js';
import { inParallel, until } from '../test/support/wait.js';
import { oneOf } from './random.js';

export const stateDirOf = (configFile) => join(dirname(configFile), '.sluice');

/**
 * Gateway processes with one config and a state_dir each. `cli` names another build of Sluice. With `newWire`, each
 * gateway reaches Redis through a `wire` of its own.
 */
export async function startFleet(t, { config, size, random, cli, newWire }) {
  /** Every process that has run. */
  const started = [];
  const files = new Set();
  /** Those that get traffic, as a load balancer would have it. */
  const serving = new Set();

  /** Starts a new gateway, or `earlier` again. */
  async function start(earlier) {
    const wire = earlier?.wire ?? (await newWire?.());
    const own = wire ? { ...config, redis: { ...config.redis, url: wire.url } } : config;
    const gateway = { ...(await spawnGateway(t, earlier?.file ?? own, { cli })), wire };
    started.push(gateway);
    files.add(gateway.file);
    serving.add(gateway);
    return gateway;
  }

  function stop(gateway, signal) {
    serving.delete(gateway);
    return gateway.kill(signal);
  }

  /** Stops a gateway for good, and deletes its disk. */
  async function discard(gateway, signal) {
    await stop(gateway, signal);
    files.delete(gateway.file);
    rmSync(stateDirOf(gateway.file), { recursive: true, force: true });
  }

  /** Starts new gateways, with empty disks, until the fleet has its size. */
  const refill = () => inParallel(size - serving.size, size, () => start());

  await refill();
  return {
    config,
    start,
    serving: () => [...serving],
    pick: () => until(() => oneOf(random, [...serving]), 60_000),
    stop,
    discard,
    discardAll: () => Promise.all([...serving].map((gateway) => discard(gateway))),
    refill,
    /** The lines of every gateway that has run. */
    logged: (pattern) => started.flatMap((gateway) => gateway.logged(pattern)),
    /** Keeps some gateways suspended while `meanwhile` runs. */
    async suspend(gateways, meanwhile) {
      for (const gateway of gateways) {
        gateway.child.kill('SIGSTOP');
        serving.delete(gateway);
      }
      await meanwhile();
      for (const gateway of gateways) {
        gateway.child.kill('SIGCONT');
        serving.add(gateway);
      }
    },
    /** Reloads every gateway with these top-level keys changed, and throws unless each answers with `status`. */
    async reload(changes, status = 200) {
      const answers = await Promise.all([...serving].map((gateway) => apply(gateway, { ...config, ...changes })));
      const wrong = answers.find((answer) => answer.status !== status);
      if (wrong) throw new Error(`a reload was answered with ${wrong.status}: ${wrong.text}`);
    },
    /** Of every gateway that has ever run, unless its disk is lost. */
    stateDirs: () => [...files].map(stateDirOf),
    /** Runs `sluice sale ...` beside one of the gateways. */
    command: (gateway, ...args) => sluice(['sale', ...args, 'phone', '-c', gateway.file], { cli }),
  };
}
