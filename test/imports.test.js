import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import ts from 'typescript';
import { ROOT } from './support/gateway.js';

/** Each folder of src/ may import only those on a later line. */
const LEVELS = [['cli'], ['admin', 'http'], ['runtime'], ['fleet'], ['stock'], ['config'], ['sdk']];
const levelOf = (part) => LEVELS.findIndex((parts) => parts.includes(part));

function* importsIn(folder) {
  for (const name of readdirSync(join(ROOT, folder), { recursive: true }).filter((name) => name.endsWith('.ts'))) {
    const file = join(folder, name);
    for (const { fileName } of ts.preProcessFile(readFileSync(join(ROOT, file), 'utf8')).importedFiles) {
      yield {
        file,
        target: fileName.startsWith('.') ? join(dirname(file), fileName) : fileName,
        local: fileName.startsWith('.'),
      };
    }
  }
}

const partOf = (path) => path.split('/')[1];

t.test('imports in src/ point one way', async (t) => {
  const across = [...importsIn('src')].filter(({ file, target, local }) => local && partOf(file) !== partOf(target));
  t.ok(across.length > 50);
  const allowed = ({ file, target }) =>
    target.startsWith('src/') && levelOf(partOf(file)) >= 0 && levelOf(partOf(file)) < levelOf(partOf(target));
  t.same(
    across.filter((edge) => !allowed(edge)),
    [],
  );
});

t.test('a plugin imports its own files, the SDK and libraries, and nothing else of ours', async (t) => {
  const all = [...importsIn('plugins')];
  t.ok(all.length > 15);
  const allowed = ({ file, target, local }) =>
    local
      ? target.startsWith(`plugins/${partOf(file)}/`)
      : target === 'sluice-gateway/sdk' || !target.startsWith('sluice');
  t.same(
    all.filter((edge) => !allowed(edge)),
    [],
  );
});

t.test("a plugin's folder has its name", async (t) => {
  for (const folder of readdirSync(join(ROOT, 'plugins'))) {
    t.equal((await import(`../dist/plugins/${folder}/index.js`)).default.name, folder);
  }
});
