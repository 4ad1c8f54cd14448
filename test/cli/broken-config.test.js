import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { readSettings } from '../../dist/src/cli/sale/settings.js';
import { runCommand } from '../support/commands.js';
import { startGateway } from '../support/gateway.js';
import { buy, onBothLedgers, saleConfig } from '../support/sale.js';
import { scratchFolder } from '../support/scratch.js';
import { startShop } from '../support/shop.js';

const shop = await startShop(t);

async function start(t, ledger) {
  const redis = ledger.redis && { url: ledger.redis, prefix: 'shop:' };
  const gateway = await startGateway(t, saleConfig({ shop, redis, state_dir: 'state', watch: false }));
  await buy(gateway, 'a');
  const good = readFileSync(gateway.file, 'utf8');
  const stateDir = join(dirname(gateway.file), 'state');
  return {
    stateDir,
    address: redis ? ['--redis', redis.url, '--prefix', 'shop:'] : ['--state-dir', stateDir],
    sale: async () => (await gateway.admin('/v1/sales/phone')).json,
    runWith(edit, ...args) {
      writeFileSync(gateway.file, edit(good));
      return runCommand(['sale', ...args, '-c', gateway.file]);
    },
  };
}

onBothLedgers(t, 'a sale is steered with a file that is wrong elsewhere, and its terms stay', async (t, ledger) => {
  const { sale, runWith } = await start(t, ledger);
  const badStock = (text) => text.replace('stock: 2', 'stock: many');
  t.match(await runWith(badStock, 'archive', 'phone'), { code: 1, stderr: /not finished/ });
  t.match(await runWith(badStock, 'restock', 'phone'), { code: 1, stderr: /needs the stock of phone/ });

  const unclosed = (text) => text.replace('routes:', 'routes: [');
  const paused = await runWith(unclosed, 'pause', 'phone');
  t.match(paused, { code: 0, stdout: /phone +paused/, stderr: /gateway\.yaml:\d+.*has errors; going on/s });
  t.match(await sale(), { paused: true, stock: 2, sold: 1, archived: false });
});

onBothLedgers(t, "a sale is steered by the store's address, with no file", async (t, ledger) => {
  const { sale, address } = await start(t, ledger);
  const cwd = scratchFolder(t);
  const run = (...args) => runCommand(['sale', ...args, ...address], { cwd });
  t.match(await run('pause', 'phone'), { code: 0 });
  t.match(await run('restock', 'phoen', '9'), { code: 1, stderr: /there is no sale phoen in/ });
  t.match(await run('open', 'tablet'), { code: 1, stderr: /needs/ });
  const { stdout, stderr } = await run('list', '--json');
  const { store_up: _, ...stock } = await sale();
  t.same(JSON.parse(stdout), [stock]);
  t.equal(stderr, '', 'the catalogue has its times');
  t.match(await sale(), { paused: true, stock: 2 });
  t.notOk(existsSync(join(cwd, '.sluice')));
});

t.test('which store a wrong file names', async (t) => {
  const folder = scratchFolder(t);
  const file = join(folder, 'gateway.yaml');
  t.capture(console, 'error');
  const read = (text, flags = {}) => {
    writeFileSync(file, text);
    return readSettings(file, flags);
  };
  const REDIS = 'redis:\n  url: redis://store:1\n  prefix: "shop:"\n';
  const UNSET = `\${SLUICE_TEST_UNSET}`;
  const SALES = 'sales:\n  phone: { sku: a, stock: 5 }\n';

  for (const [name, text] of Object.entries({
    'an unclosed quote before it': `user: "cookie.sid\n${REDIS}${SALES}`,
    'a tab after it': `${SALES}${REDIS}\tlisten: [\n`,
    'a merge conflict': `${REDIS}<<<<<<< ours\nlisten: 1\n=======\nlisten: 2\n>>>>>>> theirs\n${SALES}`,
    'an unset variable': `${REDIS}${SALES}secret: ${UNSET}\n`,
    'a missing certificate': `${REDIS}${SALES}tls: { cert: no.pem, key: no.pem }\n`,
    "another sale's error": `${REDIS}${SALES}  tablet: { sku: b, stock: many }\n`,
    'an anchor, and a syntax error': `x: &r { url: "redis://store:1", prefix: "shop:" }\nroutes: [\nredis: *r\n${SALES}`,
    'a comment in Latin-1': Buffer.from(`# café\n${REDIS}${SALES}`, 'latin1'),
    'CRLF, and a syntax error': `routes: [\n${REDIS}${SALES}`.replaceAll('\n', '\r\n'),
  })) {
    const { redis, sales, isComplete } = read(text);
    const found = [redis.url.host, redis.prefix, sales.map(({ name, stock }) => [name, stock]), isComplete];
    t.same(found, ['store:1', 'shop:', [['phone', 5]], false], name);
  }

  for (const [name, text] of Object.entries({
    'an unset variable in redis': `redis: redis://:${UNSET}@store\n`,
    'a misspelt redis': 'reddis: redis://store\n',
    'redis twice': 'redis: redis://a\nredis: redis://b\n',
    'an indented redis': 'listen: 1\n redis: redis://store\n',
    'redis under another key': 'admin:\n  redis: redis://store\n',
    'redis without its colon': 'listen: 1\nredis redis://store\n',
    'a tab before the URL': 'redis:\n\turl: redis://store\n',
    'a broken prefix': 'redis:\n  url: redis://store\n  prefix: "shop:\n',
    'a prefix that is not indented': 'redis:\n  url: redis://store\nprefix: "shop:"\n',
    'broken JSON': '{"listen": 1, "redis": "redis://store"',
    'a misspelt state_dir': 'state-dir: elsewhere\n',
    'UTF-16': Buffer.from('\ufeffredis: redis://store\n', 'utf16le'),
  })) {
    t.throws(() => read(text), /cannot tell from .* --redis URL or --state-dir DIR/, name);
  }

  const { redis, stateDir } = read(REDIS.replace('redis://store:1', UNSET), { redis: 'other:2' });
  t.same([redis.url.host, redis.prefix], ['other:2', 'shop:'], "--redis keeps the file's prefix");
  t.notMatch(stateDir, folder, "and leaves the file's journals alone");
  t.throws(() => read(SALES, { redis: 'http://:hunter2@store' }), /^--redis: expected a URL(?!.*hunter2)/);
  t.throws(() => read(SALES), /is no gateway's state_dir/, 'a wrong file creates no ledger');
  t.throws(() => readSettings(undefined, { stateDir: join(folder, 'typo') }), /is no gateway's state_dir/);
});
