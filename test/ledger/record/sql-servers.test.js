import { chmodSync, chownSync, copyFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import pg from 'pg';
import t from 'tap';
import { database as schema } from '../../../dist/src/config/database.js';
import { TABLES } from '../../../dist/src/ledger/record/database/sql/migrations.js';
import { loadDriver } from '../../../dist/src/ledger/record/database/sql/setup.js';
import { blankRow } from '../../../dist/src/ledger/record/database/tables.js';
import { OperatorError } from '../../../dist/src/lib/errors.js';
import { runCommand } from '../../support/commands.js';
import { connectDatabase, DIALECTS, startDatabase } from '../../support/database.js';
import { startGateway, writeConfig } from '../../support/gateway.js';
import { PAGES } from '../../support/manual.js';
import { startRedis } from '../../support/redis.js';
import { saleConfig } from '../../support/sale.js';
import { startShop } from '../../support/shop.js';
import { changeOf, claimOf, testSaleTables } from '../../support/tables-contract.js';
import { makeCertificate } from '../../support/tls.js';
import { until } from '../../support/wait.js';

const examples = (lang) =>
  PAGES.find(({ file }) => file === 'docs/database.md')
    .all('code')
    .filter((code) => code.lang === lang)
    .map(({ text }) => text);

const failureOf = (call) => call.then(() => new Error('it succeeded')).catch((error) => error);
const succeeds = (call) => call.then(() => true).catch(() => false);
const withLogin = (url, username, password) => Object.assign(new URL(url), { username, password }).href;
const save = ({ sales }, write) => sales.withLock('phone', (locked) => locked.save(write));

function recordingLog() {
  const lines = [];
  const write = (_facts, message) => lines.push(message);
  return { lines, info: write, warn: write };
}

/** Makes the docs' user of this kind, with the docs' grants. Returns its URL. */
async function createUser({ dialect, name, url, query }, kind) {
  const [script] = examples(`sql ${dialect} ${kind}`);
  for (const statement of script.split('\n')) await query(statement.replace('shop.*', `${name}.*`));
  return withLogin(url, /USER (\w+)/.exec(script)[1], 'change me');
}

const [redis, shop] = [await startRedis(t, { config: ['appendonly yes'] }), await startShop(t)];
const certificate = makeCertificate(t, 'DNS:db.test,IP:127.0.0.1');
const command = (t, args, database) =>
  runCommand([...args, '-c', writeConfig(t, { shop, redis: redis.url, database })]);

// Much of the time goes to waiting for timeouts, so the two servers are tested side by side.
t.jobs = DIALECTS.length;
for (const dialect of DIALECTS) {
  t.test(dialect, async (t) => {
    const server = await startDatabase(t, dialect);
    const isPostgres = dialect === 'postgres';

    t.test('the contract', async (t) => {
      const database = await connectDatabase(t, server.url, { prefix: 'contract_' });
      testSaleTables(t, async () => {
        await database.run(async ({ db }) => {
          for (const { name } of TABLES) await db.deleteFrom(name).execute();
        });
        return database.sales;
      });
    });

    t.test('of many gateways that start at once, one migrates', async (t) => {
      const { url, query } = await server.createDatabase();
      const log = recordingLog();
      const databases = await Promise.all(Array.from({ length: 6 }, () => connectDatabase(t, url, { log })));
      for (const database of databases) await database.probe();
      t.strictSame(log.lines, ["migrated the database's tables"]);
      t.equal((await query('select * from sluice_migrations')).length, 1);
    });

    t.test('a migration that was cut off is finished, and keeps what is there', async (t) => {
      const { url, query } = await server.createDatabase();
      await save(await connectDatabase(t, url), { claims: [claimOf('phone', 1)] });
      await query('delete from sluice_migrations');
      await query('drop table sluice_news');
      t.strictSame((await (await connectDatabase(t, url)).sales.readContents('phone')).claims, [claimOf('phone', 1)]);

      await query('insert into sluice_migrations values (90, 1, now())');
      await t.resolves((await connectDatabase(t, url)).probe(), 'later tables that allow it are used');
      await query('insert into sluice_migrations values (91, 91, now())');
      await t.rejects(connectDatabase(t, url), /has tables of version 91, and this Sluice knows \d+; upgrade Sluice/);
    });

    t.test('a wrong password or name stops the start, and the password is not shown', async (t) => {
      for (const url of [withLogin(server.url, 'sluice', 'hunter2'), `${server.url}_missing`]) {
        const error = await failureOf(startGateway(t, saleConfig({ shop, redis: redis.url, database: url })));
        t.type(error, OperatorError);
        t.match(error.message, /^the database cannot be used: .*(password|_missing)/);
        t.notMatch(inspect(error), /hunter2|test-password/);
      }
    });

    t.test('an error names its cause, and has none of the data', async (t) => {
      const { url, query } = await server.createDatabase();
      const database = await connectDatabase(t, url);
      await query('drop table sluice_claims');
      const error = await failureOf(save(database, { claims: [claimOf('phone', 1, { order: 'private' })] }));
      t.match(error.message, /^the database failed: .*sluice_claims.* exist$/);
      t.notMatch(inspect(error), /private/);
      const swallowing = (locked) => locked.save({ claims: [claimOf('phone', 1)] }).catch(() => {});
      await t.rejects(database.sales.withLock('phone', swallowing), 'a transaction with a failed statement fails');
    });

    t.test("the docs' owner can create the tables, and the docs' queries read them", async (t) => {
      const empty = await server.createDatabase();
      const database = await connectDatabase(t, await createUser(empty, 'owner'));
      const claim = claimOf('phone', 1, { state: 'sold', order: '1042', quantity: 2 });
      const row = blankRow('phone');
      await save(database, {
        row: { ...row, terms: { ...row.terms, stock: 10 }, units: { held: 1, in_doubt: 0, sold: 2 } },
        claims: [claim, claimOf('phone', 2)],
        changes: [changeOf(1, { type: 'sold', claim })],
      });
      const time = new Date(claim.claimed_at);
      t.same(await Promise.all(examples('sql').map(empty.query)), [
        [{ name: 'phone', sold: 2, available: 7 }],
        [{ order_id: '1042', quantity: 2, claimed_at: time }],
        [{ changed_at: time, type: 'sold', state: 'sold' }],
      ]);
    });

    t.test("the docs' writer needs `db migrate`, and `check --connect` says how things stand", async (t) => {
      const empty = await server.createDatabase();
      const check = (url) => command(t, ['check', '--connect'], url);
      t.match(await check(empty.url), { code: 0, stdout: /ok +database: \w+ [\d.]+, writable, with no tables yet/ });
      await t.rejects(empty.query('select * from sluice_migrations'), /exist/, 'the check made nothing');
      t.match(await command(t, ['db', 'migrate'], empty.url), { code: 0, stdout: /^migrated .* from version 0 to/ });
      t.match(await command(t, ['audit'], empty.url), { stdout: /sluice db migrate +database +version: 0 -> \d/ });

      const url = await createUser(empty, 'writer');
      const database = await connectDatabase(t, url);
      const queued = claimOf('phone', 1, { state: 'queued', place: 1 });
      await save(database, {
        row: blankRow('phone'),
        claims: [queued],
        requests: { [queued.id]: 'x' },
        forgetNewsTo: 1,
      });
      await database.probe();
      t.strictSame((await database.sales.readContents('phone')).claims, [queued]);
      await t.rejects(connectDatabase(t, url, { prefix: 'other_' }), /denied.*; run "sluice db migrate" as a user/);
      t.match(await check({ url, prefix: 'other_' }), { code: 1, stderr: /denied.*; run "sluice db migrate"/ });

      await empty.query(`revoke delete on ${isPostgres ? 'sluice_news' : `${empty.name}.*`} from shop_writer`);
      t.match(await check(url), { code: 1, stderr: /failed +database: the database cannot be used: .*denied/ });
    });

    t.test('a gateway that falls silent in a transaction loses its lock, and commits nothing', async (t) => {
      const { url } = await server.createDatabase();
      const other = await connectDatabase(t, url);
      await save(other, {});
      // A bare connection has no time limit of its own, like one whose process is suspended.
      const silent = (await loadDriver(schema('.').parse({ url })))();
      t.teardown(() => silent.close());
      await silent.open();
      await silent.begin(2000);
      await silent.query('update sluice_sales set sold = 5');
      await until(() => succeeds(save(other, {})));
      await t.rejects(silent.query('commit'));
      t.strictSame(await other.sales.readRows(), [blankRow('phone')]);
    });

    if (isPostgres) {
      t.test('so does one that falls silent half way through a statement', async (t) => {
        const { url } = await server.createDatabase();
        const other = await connectDatabase(t, url);
        await save(other, {});
        const silent = new pg.Client({ connectionString: url, application_name: 'sluice' }).on('error', () => {});
        await silent.connect();
        await silent.query(
          'begin; set local idle_in_transaction_session_timeout = 1000; update sluice_sales set sold = 5',
        );
        silent.connection.parse({ text: 'select 1' });
        await until(() => succeeds(save(other, {})));
        t.strictSame(await other.sales.readRows(), [blankRow('phone')]);
      });

      t.test('commits are synchronous whatever the default', async (t) => {
        const { url, name, query } = await server.createDatabase();
        await query(`alter database ${name} set synchronous_commit = off`);
        const database = await connectDatabase(t, url);
        await query(`alter table sluice_probes add setting text default current_setting('synchronous_commit')`);
        await database.probe();
        t.strictSame(await query('select setting from sluice_probes'), [{ setting: 'on' }]);
      });
    }

    t.test('a read-only server is neither read nor written, also on connections from before', async (t) => {
      const database = await connectDatabase(t, server.url);
      await database.probe();
      const setReadOnly = async (value) => {
        if (!isPostgres) return server.query(`set global read_only = ${value}`);
        await server.query(`alter system set default_transaction_read_only = ${value}`);
        await server.query('select pg_reload_conf()');
      };
      await setReadOnly('on');
      await until(async () => !(await succeeds(database.probe())));
      await t.rejects(database.sales.readRows(['phone']), /the database is read-only/);
      await t.rejects(save(database, {}), /the database is read-only/);
      const late = await connectDatabase(t, server.url);
      await setReadOnly('off');
      await t.resolves(until(() => succeeds(Promise.all([database.probe(), late.probe()]))));
    });

    t.test('calls to a frozen server all fail, and none of them is sent later', async (t) => {
      const { url } = await server.createDatabase();
      const database = await connectDatabase(t, url, { pool: 2 });
      await database.probe();
      server.pause();
      t.teardown(server.resume);
      const calls = Array.from({ length: 50 }, (_, id) =>
        failureOf(save(database, { claims: [claimOf('phone', id)] })),
      );
      const messages = (await Promise.all(calls)).map(({ message }) => message);
      t.strictSame(
        messages.filter((message) => !/within 2000 ms$/.test(message)),
        [],
      );
      server.resume();
      await until(() => succeeds(database.probe()));
      t.strictSame((await database.sales.readContents('phone')).claims, []);
    });

    t.test('only so many calls wait for a connection, and closing fails them all', async (t) => {
      const database = await connectDatabase(t, server.url, { pool: 2 });
      const calls = Array.from({ length: 2 + 10_000 }, () => succeeds(database.probe()));
      const oneTooMany = failureOf(database.probe());
      await database.close();
      t.match((await oneTooMany).message, /10000 calls wait/);
      t.notOk((await Promise.all(calls)).includes(true));
      await t.rejects(database.probe(), /closed/);
    });

    t.test('a crash keeps what was committed, and gateways from before and during it go on after it', async (t) => {
      const [used, empty] = [await server.createDatabase(), await server.createDatabase()];
      const before = await connectDatabase(t, used.url);
      await save(before, { claims: [claimOf('phone', 1)] });
      const cutOff = before.sales.withLock('phone', async (locked) => {
        await locked.save({ claims: [claimOf('phone', 2)] });
        await server.kill();
      });
      await t.rejects(cutOff, /the database /);
      await until(() => !server.running);
      const log = recordingLog();
      const during = await connectDatabase(t, empty.url, { log });
      await t.rejects(during.probe(), /the database is unreachable: connect ECONNREFUSED/);

      await server.start(isPostgres ? { fsync: 'off' } : { innodb_flush_log_at_trx_commit: 2 });
      await until(() => succeeds(during.probe()));
      t.strictSame((await before.sales.readContents('phone')).claims, [claimOf('phone', 1)]);
      t.match(log.lines, [/is unreachable/, /migrated/, /can lose commits.*(fsync is off|trx_commit is 2)/]);
    });

    t.test('TLS verifies as much as it is asked to', async (t) => {
      const [cert, key] = ['cert', 'key'].map((name) => join(server.data, `test-${name}.pem`));
      const { uid, gid } = statSync(server.data);
      copyFileSync(certificate.cert, cert);
      copyFileSync(certificate.key, key);
      chownSync(key, uid, gid);
      chmodSync(key, 0o600);
      await server.stop();
      await server.start(
        isPostgres ? { ssl: 'on', ssl_cert_file: cert, ssl_key_file: key } : { ssl_cert: cert, ssl_key: key },
      );

      const probe = async (query, tls) => (await connectDatabase(t, server.url + query, { tls })).probe();
      const ca = certificate.cert;
      await t.resolves(probe('?sslmode=require'));
      await t.resolves(probe('?sslmode=verify-ca', { ca, servername: 'other.test' }));
      await t.resolves(probe('', { ca, servername: 'db.test' }));
      await t.rejects(probe('', true), /cannot be used: self-signed certificate/);
      await t.resolves(probe('', { ca }));
      await t.rejects(probe('', { ca, servername: 'other.test' }), /cannot be used: .*does not match/);
    });
  });
}
