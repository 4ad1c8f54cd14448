// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are references in gateway.yaml
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { readSource } from '../../dist/src/config/source.js';
import { Worker } from '../../dist/src/server/worker.js';
import { sluice, startGateway, writeConfig } from '../support/gateway.js';
import { scratchFolder } from '../support/scratch.js';
import { until } from '../support/wait.js';

const [FIRST, SECOND] = ['first-0123456789abcdef', 'second-0123456789abcdef'];

t.test('a token comes from its file, changes with it, and is shown nowhere', async (t) => {
  const folder = scratchFolder(t);
  const write = (text) => writeFileSync(join(folder, 'token'), text);
  write(`\ufeff${FIRST}\r\n`);
  const file = writeConfig(t, { workers: 2, admin: { listen: '127.0.0.1:0', token: '${file:token}' } }, folder);
  const gateway = await startGateway(t, file);
  const as = (token, path = '/v1/config') => gateway.admin(path, { headers: { authorization: `Bearer ${token}` } });
  t.equal((await as(FIRST)).status, 200);

  write(`${SECOND}\n`);
  await until(() => gateway.logged(/^reloaded/)[0]);
  t.same([(await as(FIRST)).status, (await as(SECOND)).status], [401, 200]);

  const expanded = await sluice(['check', '--expand', '-c', file]);
  t.match(expanded.stdout, '${file:token}');
  write('');
  await until(() => gateway.logged(/reload failed/)[0]);
  const [config, audit] = [await as(SECOND), await as(SECOND, '/v1/audit')];
  t.match(config, { status: 200, text: /but it is empty/ });
  t.equal(audit.status, 200);
  t.notMatch(JSON.stringify([config.text, audit.text, gateway.logs, expanded]), '0123456789abcdef');
});

t.test('an error names the file and the cause, and never the text', async (t) => {
  const folder = scratchFolder(t);
  const files = { secret: 'hunter"2', wide: Buffer.from('\ufeffabc', 'utf16le'), large: 'x'.repeat(65_537) };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  mkdirSync(join(folder, 'folder'));
  const route = (keys) => ({ routes: [{ name: 'all', match: { path: '/*' }, ...keys }] });
  for (const [config, expected] of [
    [{ secret: '${file:missing}' }, 'secret: expected a value in the file missing, but there is no such file'],
    [{ secret: '${file:wide}' }, 'it is not UTF-8 text'],
    [{ secret: '${file:large}' }, 'it is larger than 64KB'],
    [{ secret: '${file:folder}' }, 'it is not a regular file'],
    [{ listen: '${file:secret}' }, 'got "${file:secret}"'],
    [route({ upstream: '${file:secret}' }), 'unknown upstream "${file:secret}"'],
    [route({ chain: ['${file:secret}'] }), 'unknown plugin "${file:secret}"'],
    [route({ chain: [{ 'circuit-breaker': { fallback: '${file:secret}' } }] }), '${file:secret}'],
  ]) {
    const { message } = await Worker.build(readSource(writeConfig(t, config, folder), {})).catch((error) => error);
    t.match(message, expected);
    t.notMatch(message, 'hunter');
  }
});

t.test("an error does not quote a header's value, or a URL's query", async (t) => {
  const otlp = 'http://127.0.0.1:1';
  for (const config of [
    { tracing: { otlp, headers: 'Authorization=Bearer hunter2' } },
    { tracing: { otlp, headers: { Authorization: 'Bearer hunter2\n2' } } },
    { chain: [{ 'known-keys': { headers: 'Authorization: Bearer hunter2' } }] },
    { tracing: { otlp: 'grpc://127.0.0.1:1?key=hunter2' } },
    { tracing: 'http://127.0.0.1:1?key=hunter2' },
  ]) {
    const { message } = await Worker.build(readSource(writeConfig(t, config), {})).catch((error) => error);
    t.match(message, /(?:tracing|headers).*: expected/);
    t.notMatch(message, 'hunter');
  }
});
