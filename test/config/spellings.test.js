import { Ajv } from 'ajv';
import t from 'tap';
import { parse } from 'yaml';
import { readConfig } from '../../dist/src/config/config.js';
import { sluice } from '../support/gateway.js';

const ROUTES = 'routes: [{ name: all, match: { path: /* } }]\n';
const BASE = `upstreams: { shop: { servers: [http://127.0.0.1:1] } }\n${ROUTES}`;

function read(text, environment = {}) {
  const problems = [];
  const config = readConfig({ file: 'gateway.yaml', text, environment }, problems);
  return { config, errors: problems.map(({ path, message }) => `${path.join('.')}: ${message}`) };
}

const ANCHORS = `x-common: &common { timeout: "\${TIMEOUT}" }
.defaults:
  - &server http://127.0.0.1:1
  - { anything: "\${NOT_SET}" }
x-empty:
upstreams: { shop: { <<: *common, servers: [*server] } }
${ROUTES}`;

t.test('top-level keys that start with x- or a dot only hold anchors', async (t) => {
  const { config, errors } = read(ANCHORS, { TIMEOUT: '7s' });
  t.same(errors, [], 'a variable that is never used need not be set');
  t.equal(config.upstreams.get('shop').timeout, 7000);
  t.match(read(ANCHORS).errors, [/^upstreams.shop.*TIMEOUT to be set/]);
  t.match(read(`${BASE}limits: { x-a: 1 }`).errors, [/unknown key "x-a"/], 'further down they are mistakes');

  const isValid = new Ajv({ strict: false, inlineRefs: false, code: { optimize: false } }).compile(
    JSON.parse((await sluice(['schema'])).stdout),
  );
  t.ok(isValid(parse(ANCHORS, { merge: true })));
  t.notOk(isValid(parse(`${BASE}xa: 1`)));
});

t.test('a Redis password that needs percent-encoding is named as the cause, and is not printed', async (t) => {
  for (const credentials of [
    ':hun#ter',
    ':hun/ter',
    ':hun?ter',
    ':hun%ter',
    ':hun%ffter',
    'ann:12#ter',
    ':hun@a/ter',
  ]) {
    const url = `redis://${credentials}@host:6379`;
    for (const redis of [url, `{ url: "${url}" }`, `{ cluster: ["${url}"] }`, `\${URL}`]) {
      const { errors } = read(`${BASE}redis: ${redis}`, { URL: url });
      t.match(errors, [/password percent-encoded/], redis);
      t.notMatch(errors.join(), /hun|ter[@"]/);
    }
  }
  for (const url of ['redis://:hun #ter@host', 'redis://host?password=hunter'])
    t.match(read(`${BASE}redis: ${url}`).errors, [/^(?!.*hun).*expected a URL/], url);
  for (const password of ['hun%23ter', 'hun@ter']) {
    const { url } = read(`${BASE}redis: redis://:${password}@host`).config.redis;
    t.same([url.hostname, decodeURIComponent(url.password)], ['host', decodeURIComponent(password)]);
  }
});
