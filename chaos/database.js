import { startDatabase } from '../test/support/database.js';
import { lossyWire, standalone } from '../test/support/topologies.js';
import { until } from '../test/support/wait.js';
import { PATIENCE } from './operator.js';
import { awhile } from './random.js';

// A round's database, and the faults that strike it. faults.js says what a fault is made of.

/** Each applies to the connections that are open, too. */
const SET_READ_ONLY = {
  async postgres(server, value) {
    await server.query(`alter system set default_transaction_read_only = ${value}`);
    await server.query('select pg_reload_conf()');
  },
  mysql: (server, value) => server.query(`set global read_only = ${value}`),
};

/** `url` is the gateways' setting. It leads through `wire` if the fault asks for one. */
export async function startRecord(t, dialect, { hasDatabaseWire }) {
  const server = await startDatabase(t, dialect);
  const wire = hasDatabaseWire ? await lossyWire(t, server) : undefined;
  const url = Object.assign(new URL(server.url), { port: (wire ?? server).port }).href;
  return { server, wire, url };
}

const ofDatabase = (strike, more) => ({ topology: standalone, needs: 'database', strike, ...more });

export const DATABASE_FAULTS = {
  'kill-database': ofDatabase(async ({ database: { server }, random }) => {
    await server.kill();
    await awhile(random, 1500);
    await server.start();
  }),
  'pause-database': ofDatabase(async ({ database: { server }, random }) => {
    server.pause();
    await awhile(random, 8000);
    server.resume();
  }),
  'read-only-database': ofDatabase(async ({ database: { server }, random }) => {
    await SET_READ_ONLY[server.dialect](server, 'on');
    await awhile(random, 4000);
    await SET_READ_ONLY[server.dialect](server, 'off');
  }),
  'drop-commit-replies': ofDatabase(
    async ({ database: { wire }, random }) => {
      wire.losingAfter = /\bcommit\b/;
      await until(() => wire.lost > 0, PATIENCE);
      await awhile(random, 4000);
      await wire.mend();
    },
    { hasDatabaseWire: true },
  ),
};
