import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { brotliDecompressSync } from 'node:zlib';
import fc from 'fast-check';
import t from 'tap';
import { startGateway, writeConfig } from '../support/gateway.js';
import { scratchFolder } from '../support/scratch.js';
import { startShop } from '../support/shop.js';
import { manualClock } from '../support/wait.js';

const SCRIPT = 'console.log("sale");\n'.repeat(100);

async function start(t, options = {}) {
  const [shop, folder, clock] = [await startShop(t), scratchFolder(t), manualClock()];
  const write = (name, content) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  };
  const files = {
    'index.html': 'home',
    'app.js': SCRIPT,
    '手机 1/index.html': 'phone',
    'bare/data': '',
    '.env': 'SECRET',
  };
  for (const [name, content] of Object.entries(files)) write(`site/${name}`, content);
  const file = writeConfig(t, { shop, chain: [{ static: { root: 'site', ...options } }] }, folder);
  const gateway = await startGateway(t, file, { clock });
  return { gateway, folder, clock, write, get: (path, headers) => gateway.send(path, { headers }) };
}

t.test('files are served with their type, tag, ranges and compressed forms', async (t) => {
  const { get, gateway } = await start(t, { cache_control: 'max-age=5' });
  const { text, headers } = await get('/app.js?v=2');
  t.equal(text, SCRIPT);
  t.match(headers, {
    'content-type': 'text/javascript; charset=utf-8',
    'cache-control': 'max-age=5',
    etag: /^"[\w-]+"$/,
  });
  t.equal((await get('/app.js', { 'if-none-match': headers.etag })).status, 304);
  t.equal((await get('/app.js', { 'if-modified-since': headers['last-modified'] })).status, 304);
  t.match(await get('/app.js', { range: 'bytes=0-6' }), { status: 206, text: /^console$/ });
  t.equal(brotliDecompressSync((await get('/app.js', { 'accept-encoding': 'gzip, br' })).bytes).toString(), SCRIPT);
  t.match(await gateway.send('/app.js', { method: 'HEAD' }), { text: /^$/, headers: { 'content-length': '2100' } });
  t.match(await get('/bare/data'), { status: 200, headers: { 'content-type': 'application/octet-stream' } });
  t.match(await gateway.send('/app.js', { method: 'POST' }), { status: 405, headers: { allow: 'GET, HEAD' } });
  t.equal((await (await start(t)).get('/app.js')).headers.etag, headers.etag, 'every gateway gives the same tag');
});

t.test('bytes of an unknown kind are not compressed', async (t) => {
  const { get, write } = await start(t);
  write('site/download', SCRIPT);
  t.equal((await get('/download', { 'accept-encoding': 'gzip, br' })).text, SCRIPT);
});

t.test('a folder has its index file, and is never listed', async (t) => {
  const { get } = await start(t);
  const phone = encodeURI('/手机 1');
  t.same([(await get('/')).text, (await get('/?a=/')).text, (await get(`${phone}/`)).text], ['home', 'home', 'phone']);
  const { status, headers } = await get(`/${phone}?a=1`);
  t.same([status, headers.location], [301, `${phone}/?a=1`]);
  for (const path of ['/bare', '/bare/', '/app.js/', '/none']) t.equal((await get(path)).reason, 'not_found', path);
});

t.test('a prefix is taken off, and what is missing may go on to the shop', async (t) => {
  const { get, gateway } = await start(t, { prefix: '/sale/', missing: 'pass' });
  t.same([(await get('/Sale/')).text, (await get('/sale/app.js')).text], ['home', SCRIPT]);
  t.equal((await get('/sale')).headers.location, '/sale/');
  for (const path of ['/app.js', '/saleapp.js', '/sale/none']) t.equal((await get(path)).text, 'shop', path);
  t.equal((await gateway.send('/sale/', { method: 'POST' })).text, 'shop');
});

t.test('a file comes from memory for a second, and then follows the disk', async (t) => {
  const { get, write, clock, folder } = await start(t);
  const before = await get('/');
  write('site/index.html', 'the sale is on');
  t.equal((await get('/')).text, 'home');
  clock.advance(1000);
  t.equal((await get('/', { 'if-none-match': before.headers.etag })).text, 'the sale is on');
  rmSync(join(folder, 'site/index.html'));
  clock.advance(1000);
  t.equal((await get('/')).reason, 'not_found');
});

t.test('memory is bounded, and so is the size of a file', async (t) => {
  const { get, write, gateway } = await start(t, { max_size: '100KB', max_file_size: '1MB' });
  for (const size of [30_000, 30_001, 30_002, 30_003, 500_000]) {
    write(`site/${size}`, Buffer.alloc(size));
    t.same([(await get(`/${size}`)).bytes.length, (await get(`/${size}`)).bytes.length], [size, size]);
  }
  const bytes = await gateway.metric('sluice_static_bytes');
  t.ok(bytes > 60_000 && bytes <= 102_400, `${bytes} bytes`);
  write('site/film', Buffer.alloc(2 ** 20 + 1));
  t.equal((await get('/film')).reason, 'internal_error');
  t.match(gateway.logged(/plugin failed/)[0].err.message, /more than max_file_size/);
});

t.test('there is no way out of the folder, or to a dot file', async (t) => {
  const { get, write, folder } = await start(t);
  write('secret', 'SECRET');
  write('site-private/secret', 'SECRET');
  write('site/.well-known/note', 'public');
  const links = {
    out: '../secret',
    up: '..',
    twin: '../site-private',
    env: '.env',
    loop: 'loop',
    inside: 'index.html',
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(folder, 'site', name));
  t.same([(await get('/inside')).text, (await get('/.well-known/note')).text], ['home', 'public']);
  for (const path of [
    '/out',
    '/up/secret',
    '/twin/secret',
    '/env',
    '/.env',
    '/%2eenv',
    '/loop',
    `/${'a'.repeat(5000)}`,
  ]) {
    t.equal((await get(path)).reason, 'not_found', path.slice(0, 20));
  }
  const piece = fc.constantFrom(
    '/',
    '\\',
    '%2f',
    '%5c',
    '..',
    '%2e%2e',
    '%252e',
    '.',
    ';',
    '%20',
    '%00',
    'secret',
    'up',
    'bare',
    'env',
    folder,
  );
  const confined = fc.asyncProperty(fc.array(piece, { maxLength: 7 }), async (pieces) => {
    const { text, status } = await get(`/${pieces.join('')}`);
    return text !== 'SECRET' && status < 500;
  });
  await fc.assert(confined, { seed: 7, numRuns: 500 });
});

t.test('a root that is no folder is a mistake in the config', async (t) => {
  await t.rejects(start(t, { root: 'nowhere' }), /static\.root: expected a folder, but there is none at .*nowhere/);
});
