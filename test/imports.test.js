import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import t from 'tap';
import ts from 'typescript';

const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** Any folder of src/ may import these, and each of these may import those before it. */
const COMMON = ['lib', 'sdk', 'config', 'telemetry'];

/** What each other folder may import besides, directly or through the folders that it names. */
const USES = {
  redis: [],
  brokers: [],
  fleet: ['redis'],
  ledger: ['redis', 'brokers'],
  fields: [],
  routing: ['fields'],
  pipeline: ['routing'],
  http: ['pipeline'],
  admin: ['pipeline', 'ledger'],
  server: ['admin', 'http', 'ledger', 'fleet'],
  cli: ['server'],
  testing: ['server'],
};

const reachableFrom = (folder) => USES[folder].flatMap((used) => [used, ...reachableFrom(used)]);
const allowedFor = (folder) =>
  COMMON.includes(folder) ? COMMON.slice(0, COMMON.indexOf(folder)) : [...COMMON, ...reachableFrom(folder)];

/** Each source file's text, by its path. */
const SOURCES = new Map(
  ['src', 'plugins']
    .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(folder, name)))
    .filter((file) => file.endsWith('.ts'))
    .map((file) => [file, readFileSync(join(ROOT, file), 'utf8')]),
);

/** Type-only and dynamic imports are included. `target` is a source file if `local`, and otherwise a package. */
const IMPORTS = [...SOURCES].flatMap(([file, text]) =>
  ts.preProcessFile(text).importedFiles.map(({ fileName }) => {
    const local = fileName.startsWith('.');
    return { file, local, target: local ? join(dirname(file), fileName).replace(/\.js$/, '.ts') : fileName };
  }),
);

const folderOf = (path) => path.split('/')[1];

/** One cycle for each import that closes one, as a list of files. */
function cyclesIn(imports) {
  const [cycles, finished] = [[], new Set()];
  function visit(file, path) {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(' -> '));
    else if (!finished.has(file)) {
      for (const { target } of imports.filter((edge) => edge.file === file)) visit(target, [...path, file]);
      finished.add(file);
    }
  }
  for (const { file } of imports) visit(file, []);
  return cycles;
}

t.test('imports in src/ point one way', async (t) => {
  const across = IMPORTS.filter(
    ({ file, target, local }) => file.startsWith('src/') && local && folderOf(file) !== folderOf(target),
  );
  t.ok(across.length > 50);
  const isAllowed = ({ file, target }) =>
    target.startsWith('src/') && allowedFor(folderOf(file)).includes(folderOf(target));
  t.same(
    across.filter((edge) => !isAllowed(edge)),
    [],
  );
});

t.test('no file is part of an import cycle', async (t) => {
  const example = ['ab', 'bc', 'cb'].map(([file, target]) => ({ file, target }));
  t.same(cyclesIn(example), ['b -> c -> b']);
  t.same(cyclesIn(IMPORTS.filter(({ local }) => local)), []);
});

t.test('a plugin imports its own files, the SDK and libraries, and nothing else of ours', async (t) => {
  const all = IMPORTS.filter(({ file }) => file.startsWith('plugins/'));
  t.ok(all.length > 15);
  const isAllowed = ({ file, target, local }) =>
    local
      ? target.startsWith(`plugins/${folderOf(file)}/`)
      : target === 'sluice-gateway/sdk' || !target.startsWith('sluice');
  t.same(
    all.filter((edge) => !isAllowed(edge)),
    [],
  );
});

t.test("a plugin's folder has its name", async (t) => {
  for (const folder of readdirSync(join(ROOT, 'plugins'))) {
    t.equal((await import(`../dist/plugins/${folder}/index.js`)).default.name, folder);
  }
});

t.test('no two types have one name', async (t) => {
  const names = [...SOURCES.values()].flatMap((text) =>
    [...text.matchAll(/^(?:export )?(?:abstract )?(?:class|interface|type) (\w+)/gm)].map(([, name]) => name),
  );
  t.ok(names.length > 300);
  t.same(
    names.filter((name, index) => names.indexOf(name) !== index),
    [],
  );
});

t.test("only one module uses Node's private socket handles", async (t) => {
  const users = [...SOURCES].filter(([, text]) => /\b_handle\b/.test(text)).map(([file]) => file);
  t.same(users, ['src/lib/node-internals.ts']);
});

t.test('the code of a feature that may be off is imported only on demand', async (t) => {
  const feature = /^src\/(?:.*\/(?:http2|proxy-protocol|discovery|tracing)\/|pipeline\/cors)/;
  const inward = IMPORTS.filter(({ file, target }) => feature.test(target) && !feature.test(file));
  t.ok(inward.length >= 5);
  const isEager = ({ file, target }) =>
    [...SOURCES.get(file).matchAll(/^(?:import|export) (?!type )[^;]*?'(\.[^']+)\.js';/gm)].some(
      ([, name]) => `${join(dirname(file), name)}.ts` === target,
    );
  t.same(inward.filter(isEager), []);
  t.ok(IMPORTS.some(isEager));
});
