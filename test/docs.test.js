import { execFile } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import t from 'tap';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { readPlan } from '../dist/src/cli/rehearse/plan.js';
import { filesNamedIn, Variables } from '../dist/src/config/variables.js';
import { TABLES } from '../dist/src/ledger/record/database/sql/migrations.js';
import * as sdk from '../dist/src/sdk/index.js';
import { Worker } from '../dist/src/server/worker.js';
import { ROOT } from './support/gateway.js';
import { codesIn, filesIn, PAGES, read } from './support/manual.js';
import { scratchFolder } from './support/scratch.js';

const pageAt = (file) => PAGES.find((page) => page.file === file);
const missing = (names, from) => [...new Set(names)].filter((name) => !from.includes(name));

/** Each JavaScript example of the plugin guides is a whole file, named by a comment on its first line. */
const SCRIPTS = ['docs/sdk.md', 'docs/writing-a-plugin.md']
  .flatMap((file) => pageAt(file).all('code'))
  .filter(({ lang }) => lang === 'js')
  .map(({ text }) => ({ name: /^\/\/ (\S+)/.exec(text)[1], text }));

/** The files that the examples name. */
function makeFolder(t) {
  const folder = scratchFolder(t);
  for (const name of ['sale-page', 'node_modules']) mkdirSync(join(folder, name));
  symlinkSync(ROOT, join(folder, 'node_modules/sluice-gateway'));
  for (const { name, text } of SCRIPTS) writeFileSync(join(folder, name), text);
  for (const name of ['product-ids.txt', 'loyal.csv']) writeFileSync(join(folder, name), '42\n');
  const { publicKey } = generateKeyPairSync('rsa', { modulusLength: 1024 });
  for (const name of ['alipay.pem', 'wechatpay.pem'])
    writeFileSync(join(folder, name), publicKey.export({ type: 'spki', format: 'pem' }));
  return folder;
}

/** A value for each variable that has no default. */
function environmentFor(text) {
  const values = {
    SHOP_URL: 'http://127.0.0.1:1',
    REDIS_URL: 'redis://127.0.0.1:1',
    DATABASE_URL: 'postgres://sluice@127.0.0.1:1/shop',
    ADYEN_HMAC_KEY: 'ab'.repeat(32),
    WECHATPAY_API_KEY: 'k'.repeat(32),
    ...{ SUPPORT_TOKEN: 'a'.repeat(32), MARIA_TOKEN: 'b'.repeat(32) },
    SALE_STARTS_AT: '2027-01-01 02:00Z',
  };
  const names = [...text.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => name);
  return Object.fromEntries(
    names.map((name) => [name, values[name] ?? 'whsec_c29tZSBzZWNyZXQgb2YgMzIgY2hhcmFjdGVycyE=']),
  );
}

/** Adds, around a fragment as it is written, only the top-level keys that it lacks. A list is a chain. */
function complete(fragment) {
  const keys = parse(new Variables(fragment, {}).masked, { merge: true });
  if (Array.isArray(keys)) {
    const route = `routes:\n- name: all\n  match: { path: /products/:id }\n  chain:\n${fragment.replace(/^/gm, '  ')}`;
    return complete(route);
  }
  if (keys.upstreams && (keys.routes || keys.preset)) return fragment;
  const around = {
    user: 'cookie.sid',
    upstreams: { shop: { servers: ['http://127.0.0.1:1'] } },
    routes: [{ name: 'all', match: { path: '/*' } }],
  };
  const lacking = Object.entries(around).filter(([key]) => !(key in keys));
  return `${fragment}\n${stringify(Object.fromEntries(lacking))}`;
}

const folder = makeFolder(t);
const registered = [];

/** All that `sluice check` does. */
async function load(text) {
  const files = new Map(filesNamedIn(text).map((path) => [path, { path, value: 'a'.repeat(32) }]));
  const worker = await Worker.build({
    file: join(folder, 'gateway.yaml'),
    text,
    environment: environmentFor(text),
    files,
  });
  registered.push(...worker.samples().map(({ name }) => name));
}

t.test('every YAML example loads', async (t) => {
  const examples = PAGES.flatMap(({ file, all }) => all('code').map((code) => ({ file, ...code }))).filter(({ lang }) =>
    /^ya?ml/.test(lang),
  );
  t.ok(examples.length > 30);
  for (const { file, lang, text } of examples) {
    const name = `${file}: ${text.split('\n')[0]}`;
    if (lang === 'yaml plan') {
      writeFileSync(join(folder, 'plan.yaml'), text);
      Object.assign(process.env, environmentFor(text));
      t.doesNotThrow(() => readPlan(join(folder, 'plan.yaml')), name);
    } else await t.resolves(load(complete(text)), name);
  }
  await t.rejects(load(complete('- cache: { tll: 10s }')), /unknown key "tll"/, 'and a wrong one would not');
});

t.test('the example plugins pass the tests that are shown with them', async (t) => {
  const tests = SCRIPTS.filter(({ name }) => name.endsWith('.test.mjs'));
  t.equal(tests.length, SCRIPTS.length / 2);
  for (const { name } of tests) {
    const { stdout } = await promisify(execFile)(process.execPath, ['--test', name], { cwd: folder, timeout: 60_000 });
    t.match(stdout, /pass 1\b/, name);
  }
});

t.test('the SDK pages name everything that the SDK exports at run time', async (t) => {
  const words = `${read('docs/sdk.md')} ${read('docs/sdk-reference.md')}`.match(/\w+/g);
  t.same(missing(Object.keys(sdk), words), []);
});

t.test('the configs under deploy/ load, and the files that Compose mounts are there', async (t) => {
  await t.resolves(load(read('deploy/compose/gateway.yaml')));
  const manifests = parseAllDocuments(read('deploy/kubernetes.yaml')).map((document) => document.toJS());
  await t.resolves(load(manifests.find(({ kind }) => kind === 'ConfigMap').data['gateway.yaml']));
  const mounts = Object.values(parse(read('deploy/compose.yaml')).services).flatMap(({ volumes }) => volumes);
  const files = mounts.filter((mount) => mount.startsWith('./')).map((mount) => mount.split(':')[0]);
  t.ok(files.length > 0);
  for (const file of files) t.ok(existsSync(join(ROOT, 'deploy', file)), file);
});

t.test('every link leads to a file, and to a heading that it has', async (t) => {
  const links = PAGES.flatMap(({ file, all }) => all('link', 'image').map(({ href }) => ({ file, href })));
  const local = links.filter(({ href }) => !/^[a-z]+:/.test(href));
  const isBroken = ({ file, href }) => {
    const [path, anchor] = href.split('#');
    const target = path ? join(dirname(file), path) : file;
    return !existsSync(join(ROOT, target)) || (anchor !== undefined && !pageAt(target)?.anchors.includes(anchor));
  };
  t.ok(local.length > 100);
  t.same(local.filter(isBroken), []);
});

t.test('the index leads to every page', async (t) => {
  const index = 'docs/README.md';
  const pages = filesIn('docs', /\.md$/).filter((file) => file !== index);
  const linked = pageAt(index).all('link');
  t.same(
    missing(
      pages,
      linked.map(({ href }) => join('docs', href.split('#')[0])),
    ),
    [],
  );
});

t.test('the reasons in the docs are those of the code', async (t) => {
  const rowsOf = (page) => page.all('table').flatMap(({ header, rows }) => (header[0].text === 'Reason' ? rows : []));
  const reference = rowsOf(pageAt('docs/configuration.md')).flatMap(([reasons, status]) =>
    codesIn(reasons).map((reason) => [reason, Number(status.text)]),
  );
  const statuses = Object.entries(sdk.REASONS).map(([reason, [status]]) => [reason, status]);
  t.strictSame(Object.fromEntries(reference), Object.fromEntries(statuses));
  const anywhere = PAGES.flatMap(rowsOf).flatMap(([reasons]) => codesIn(reasons));
  t.same(missing(anywhere, Object.keys(sdk.REASONS)), []);
});

t.test('the metrics in the docs are those of the code', async (t) => {
  const cookiesAndTables = ['visitor', 'migrations', ...TABLES.map(({ name }) => name)].map((name) => `sluice_${name}`);
  const namesIn = (texts, pattern) =>
    missing(
      texts.flatMap((text) => text.match(pattern) ?? []),
      cookiesAndTables,
    );
  // Some are registered only when they are first used, and some have names that are put together.
  const sources = [...filesIn('src', /\.ts$/), ...filesIn('plugins', /\.ts$/)].map(read);
  const inCode = namesIn([...sources, ...registered.map((name) => `'${name}'`)], /(?<=')sluice_[a-z_]+(?=')/g);

  // A name with colons is a recording rule's.
  const NAME = /(?<![\w:])sluice_[a-z_]*[a-z](?![\w:])/g;
  const cells = PAGES.flatMap(({ all }) => all('table')).flatMap(({ rows }) => rows.flat());
  const listed = namesIn(cells.flatMap(codesIn), NAME);
  const mentioned = namesIn(
    PAGES.map(({ file }) => read(file)),
    NAME,
  );
  t.ok(inCode.length > 20);
  t.same(missing(inCode, listed), [], 'each is in a table');
  t.same(
    missing(
      mentioned.map((name) => name.replace(/_(bucket|sum|count)$/, '')),
      inCode,
    ),
    [],
    'each one named exists',
  );
});
