import t from 'tap';
import { applicable, describeChanges } from '../../dist/src/config/changes.js';
import { readConfig } from '../../dist/src/config/config.js';

const BASE = 'upstreams: { shop: { servers: [http://127.0.0.1:1] } }\nroutes: [{ name: all, match: { path: /* } }]';

function read(lines, redis = 'redis: 127.0.0.1:1') {
  const problems = [];
  const text = `${lines}\n${redis}\n${BASE}\n`;
  const config = readConfig({ file: 'gateway.yaml', text, environment: { EMPTY: '' } }, problems);
  return { config, errors: problems.map(({ line, message }) => `${line}: ${message}`) };
}

t.test('a URL gives the dialect, the address and the decoded login', async (t) => {
  t.strictSame(read('database: postgresql://a%40b:p%23%2F%25:ss@db.example/my%20shop').config.database, {
    ...{ dialect: 'postgres', host: 'db.example', port: 5432, user: 'a@b', password: 'p#/%:ss', name: 'my shop' },
    ...{ pool: 4, prefix: 'sluice_' },
  });
  t.strictSame(read('database: { url: "mariadb://u@[::1]/shop", pool: 8, prefix: gate_ }').config.database, {
    ...{ dialect: 'mysql', host: '::1', port: 3306, user: 'u', password: '', name: 'shop' },
    ...{ pool: 8, prefix: 'gate_' },
  });
});

t.test('sslmode and tls decide how far the server is verified', async (t) => {
  const cases = [
    ['?sslmode=disable', 'off', undefined],
    ['?sslmode=require', 'off', 'none'],
    ['?ssl-mode=VERIFY_CA', 'off', 'issuer'],
    ['?sslmode=verify-full', 'off', 'full'],
    ['', 'on', 'full'],
    ['?sslmode=require', 'on', 'full'],
    ['?sslmode=verify-ca', 'on', 'issuer'],
  ];
  for (const [query, tls, verify] of cases) {
    const { config } = read(`database: { url: "postgres://u@h/d${query}", tls: ${tls} }`);
    t.equal(config.database.tls?.verify, verify, `${query} with tls ${tls}`);
  }
});

t.test('a wrong value is an error that names its line, and does not show the password', async (t) => {
  const cases = [
    ['postgres://u:hunter2#@h/d', /percent-encoded/],
    ['postgres://u:hunter2%@h/d', /percent-encoded/],
    ['postgres://u:hunter2 #x@h/d', /a URL such as/],
    ['postgres://u:hunter2@h', /the name of a database/],
    ['postgres://h/d?password=hunter2', /with a user/],
    ['postgres://u@h/d?password=hunter2', /no parameter in the URL but sslmode/],
    ['postgres://u:hunter2@h/d?sslmode=prefer', /disable, require, verify-ca or verify-full/],
    ['postgres://u:hunter2@one,two/d', /a URL such as/],
    ['sqlite://u:hunter2@h/d', /a URL such as/],
    ['host=h password=hunter2', /a URL such as/],
    ['{ url: host=h password=hunter2 }', /a URL such as/],
    [`\${EMPTY}`, /a URL such as .* got "\$\{EMPTY\}"/],
    [`{ url: "\${EMPTY}" }`, /a URL such as/],
    ['off', /a URL such as/],
    ['{ url: "mysql://u@h/d?sslmode=disable", tls: on }', /sslmode disables it/],
    ['{ url: "mysql://u@h/d", prefix: "a; drop" }', /lower-case letters/],
    ['{ url: "mysql://u@h/d", pool: 0 }', /2 to 100/],
  ];
  for (const [value, message] of cases) {
    const { errors } = read(`database: ${value}`);
    t.match(errors, [message], value);
    t.match(errors, [/^1: (?!.*hunter2)/]);
  }
});

t.test('a database needs Redis', async (t) => {
  t.match(read('database: mysql://u@h/d', '').errors, [/^1: expected a top-level "redis" too/]);
});

t.test('recovery is auto or manual', async (t) => {
  t.equal(read('').config.recovery, 'auto');
  t.equal(read('recovery: manual').config.recovery, 'manual');
  t.match(read('recovery: never').errors, [/^1: expected auto or manual/]);
});

t.test('a reload applies neither key, and does not log the address', async (t) => {
  const running = read('database: mysql://u:one@h/d').config;
  const next = read('database: mysql://u:two@h/d\nrecovery: manual').config;
  const { config, needsRestart } = applicable(next, running);
  t.strictSame(needsRestart, ['database', 'recovery']);
  t.match(config, { database: { password: 'one' }, recovery: 'auto' });
  t.strictSame(describeChanges(running, next), ['database: ... -> ...', 'recovery: added manual']);
});
