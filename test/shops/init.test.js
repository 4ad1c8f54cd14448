import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import t from 'tap';
import { ROOT, sluice, startGateway } from '../support/gateway.js';
import { buy } from '../support/sale.js';
import { scratchFolder } from '../support/scratch.js';
import { startShop } from '../support/shop.js';

const SHOPS = readdirSync(join(ROOT, 'examples/shops'));

t.jobs = 2;

t.test('the starter sells its stock and no more', async (t) => {
  const cwd = scratchFolder(t);
  t.equal((await sluice(['init'], { cwd })).code, 0);
  const ports = { SLUICE_LISTEN: '127.0.0.1:0', SLUICE_ADMIN_LISTEN: '127.0.0.1:0' };
  const env = { ...ports, SHOP_URL: (await startShop(t)).url, SALE_STOCK: '1' };
  const gateway = await startGateway(t, join(cwd, 'gateway.yaml'), { env });
  t.same([(await buy(gateway, 'ann')).result, (await buy(gateway, 'bob')).result], [200, 'sold_out']);
});

t.test('a file is replaced only with --force, and a recipe gets a secret of its own', async (t) => {
  const cwd = scratchFolder(t);
  const file = join(cwd, 'mine.yaml');
  const init = (...args) => sluice(['init', '--shop', 'woocommerce', '-c', file, ...args], { cwd });
  writeFileSync(file, 'mine');
  t.match(await init(), { code: 1, stderr: '--force' });
  t.equal(readFileSync(file, 'utf8'), 'mine');
  await init('--force');
  t.match(readFileSync(file, 'utf8'), /\$\{WEBHOOK_SECRET:-[\da-f]{48}\}/);
  t.match(await sluice(['check', '-c', file]), { code: 0, stderr: /^$/ });
});

t.test('every recipe is offered, and is in the package', async (t) => {
  const pack = ['pack', '--dry-run', '--json', '--ignore-scripts'];
  const [unknown, { stdout }] = await Promise.all([
    sluice(['init', '--shop', 'magento'], { cwd: scratchFolder(t) }),
    promisify(execFile)('npm', pack, { cwd: ROOT }),
  ]);
  t.match(unknown, { code: 1, stderr: SHOPS.join(', ') });
  const packed = JSON.parse(stdout)[0].files.map(({ path }) => path);
  t.same(packed.filter((path) => /^dist\/.*\.yaml$|^examples\/shops/.test(path)).sort(), [
    'dist/src/cli/starter.yaml',
    ...SHOPS.map((shop) => `examples/shops/${shop}/gateway.yaml`),
  ]);
});
