import Ajv from 'ajv/dist/2020.js';
import t from 'tap';
import { adminWithRoles, callAs, ROLES } from '../support/admin-access.js';
import { startGateway } from '../support/gateway.js';
import { writePlugin } from '../support/plugin.js';
import { Buyer } from '../support/room.js';
import { buy } from '../support/sale.js';
import { freePort } from '../support/scratch.js';
import { startShop } from '../support/shop.js';
import { manualClock, until } from '../support/wait.js';

// Every route that the OpenAPI document lists is called with each role, on a gateway that has them all.

const shop = await startShop(t, (_seen, response) => response.end('{"id": "1042"}'));
const clock = manualClock();

const notes = writePlugin(t, 'notes', (_options, host, { z }) => {
  const note = z.object({
    text: z.string(),
    get replies() {
      return z.array(note);
    },
  });
  const handle = (_params, _input, { caller }) => ({ text: caller.name, replies: [{ text: 'yes', replies: [] }] });
  const route = { path: '/v1/notes', summary: 'Notes', answer: note, handle };
  host.gateway.admin({ ...route, method: 'GET' });
  host.gateway.admin({ ...route, method: 'POST' });
  host.gateway.admin({ ...route, method: 'DELETE', role: 'admin' });
  return { onRequest() {} };
});

const gate = (more) => ({ 'stock-gate': { sku: 'body.sku', on_success: 'hold', ...more } });
const queue = { to: { amqp: { url: `amqp://127.0.0.1:${await freePort()}`, exchange: 'shop' } } };
const ballot = { opens_at: '2027-01-01T00:00:00Z', closes_at: '2027-01-01T00:01:00Z' };

const gateway = await startGateway(
  t,
  {
    shop,
    admin: adminWithRoles(),
    watch: 'off',
    secret: 'a secret for tests only',
    plugins: [notes],
    switches: { reviews: 'on' },
    campaigns: { spring: { per_user: 5 } },
    sales: {
      phone: { sku: '42', stock: 10 },
      watch: { sku: '43', stock: 10, campaign: 'spring' },
      shoe: { sku: '44', stock: 1, starts_at: ballot.closes_at },
    },
    routes: [
      { name: 'buy', match: { path: '/orders' }, chain: [gate({ success: { status: 200, order: 'id' } })] },
      { name: 'queued', match: { path: '/queued' }, chain: [gate({ on_success: 'sell', queue })] },
      { name: 'shoe', match: { path: '/shoe' }, chain: [{ 'waiting-room': { sale: 'shoe', ballot } }] },
      {
        name: 'rest',
        match: { path: '/*' },
        chain: [
          {
            'rate-limit': {
              limits: [
                { by: 'ip', rate: '100/s' },
                { by: 'user', rate: '100/s' },
              ],
            },
          },
          'cache',
          'notes',
        ],
      },
    ],
  },
  { clock },
);

const { claim } = await buy(gateway, 'ann');
const { claim: queued } = await gateway.send('/queued', { user: 'bob', json: { sku: '43' } });
await gateway.send('/page');
await new Buyer('cat').send(gateway, '/.sluice/room/shoe', { method: 'POST' });
clock.advance(61_000);
await until(async () => (await callAs(gateway, 'read', 'GET /v1/rooms/shoe/ballot/results')).status === 200);

const BAN = 'b'.repeat(32);
const lamp = { sku: '7', stock: 5 };

/** Each route with the least role that the call needs, its parameters, and its body or query. They run in this order. */
const CALLS = [
  ['GET /healthz', null],
  ['GET /readyz', null],
  ['GET /metrics', null],
  ['GET /v1/whoami', 'read'],
  ['GET /v1/openapi.json', 'read'],
  ['POST /v1/reload', 'admin'],
  ['GET /v1/config', 'read'],
  ['GET /v1/routes', 'read'],
  ['GET /v1/upstreams', 'read'],
  ['PUT /v1/sales/{name}', 'admin', { name: 'lamp' }, { json: lamp }],
  ['PUT /v1/sales/{name}', 'operate', { name: 'lamp' }, { json: { ...lamp, stock: 6 } }],
  ['PUT /v1/sales/{name}', 'admin', { name: 'lamp' }, { json: { ...lamp, stock: 7, per_user: 2 } }],
  ['DELETE /v1/sales/{name}', 'admin', { name: 'lamp' }],
  ['PUT /v1/sales/{name}', 'admin', { name: 'lamp' }, { json: { ...lamp, per_user: 2 } }],
  ['POST /v1/sales/import', 'admin', {}, { json: [{ name: 'lamp', sku: [{ id: '7', units: 2 }], stock: 9 }] }],
  ['POST /v1/sales/import', 'admin', {}, { json: [{ name: 'desk', sku: 8, stock: 1 }], query: { dry_run: 'true' } }],
  ['GET /v1/sales', 'read'],
  ['GET /v1/sales', 'read', {}, { query: { limit: 1, source: 'api' } }],
  ['GET /v1/sales/{name}', 'read', { name: 'shoe' }],
  ['GET /v1/sales/{name}/claims', 'read', { name: 'phone' }],
  ['POST /v1/sales/{name}/pause', 'operate', { name: 'phone' }],
  ['POST /v1/sales/{name}/resume', 'operate', { name: 'phone' }],
  ['POST /v1/campaigns/{name}/pause', 'operate', { name: 'spring' }],
  ['POST /v1/campaigns/{name}/resume', 'operate', { name: 'spring' }, { query: { after: 'phone' } }],
  ['POST /v1/sales/{name}/restock', 'operate', { name: 'phone' }, { json: { stock: 20 } }],
  ['POST /v1/sales/{name}/adjust', 'operate', { name: 'phone' }, { json: { delta: -1, key: 'till-1' } }],
  ['POST /v1/claims/{id}/confirm', 'operate', { id: claim }],
  ['POST /v1/claims/{id}/cancel', 'operate', { id: claim }],
  ['POST /v1/claims/{id}/release', 'operate', { id: claim }],
  ['POST /v1/orders/{id}/confirm', 'operate', { id: '1042' }],
  ['POST /v1/orders/{id}/cancel', 'operate', { id: '1042' }],
  ['POST /v1/orders/{id}/release', 'operate', { id: '1042' }, { json: { refund: true } }],
  ['POST /v1/queue/reports', 'operate', {}, { json: { id: queued, result: 'success' } }],
  ['GET /v1/switches', 'read'],
  ['GET /v1/switches/{name}', 'read', { name: 'reviews' }],
  ['PUT /v1/switches/{name}', 'operate', { name: 'reviews' }, { json: { on: false } }],
  ['DELETE /v1/switches/{name}', 'operate', { name: 'reviews' }],
  ['GET /v1/limits/top', 'read'],
  ['POST /v1/bans', 'operate', {}, { json: { id: BAN, for: '1h' } }],
  ['POST /v1/bans', 'operate', {}, { json: { by: ['user'], value: ['ann'], for: '1h' } }],
  ['GET /v1/bans', 'read'],
  ['DELETE /v1/bans/{id}', 'operate', { id: BAN }],
  ['POST /v1/cache/purge', 'operate', {}, { json: { prefix: '/page' } }],
  ['GET /v1/rooms', 'read'],
  ['GET /v1/rooms/{sale}/ballot', 'read', { sale: 'shoe' }],
  ['GET /v1/rooms/{sale}/ballot/results', 'read', { sale: 'shoe' }],
  ['GET /v1/rooms/{sale}/buyers/{id}', 'read', { sale: 'shoe', id: 'cat' }],
  ['DELETE /v1/rooms/{sale}/buyers/{id}', 'operate', { sale: 'shoe', id: 'cat' }],
  ['GET /v1/buyers/{id}', 'read', { id: 'ann' }],
  ['GET /v1/buyers/{id}', 'read', { id: 'cat' }],
  ['GET /v1/buyers/{id}/bans', 'read', { id: 'ann' }],
  ['GET /v1/claims/{id}', 'read', { id: claim }],
  ['GET /v1/orders/{id}', 'read', { id: '1042' }],
  ['GET /v1/sales/{name}/timeline', 'read', { name: 'phone' }],
  ['GET /v1/gateways', 'read'],
  ['GET /v1/notes', 'read'],
  ['POST /v1/notes', 'operate'],
  ['DELETE /v1/notes', 'admin'],
  ['GET /war-room/figures', 'read'],
  ['GET /war-room/sales', 'read', {}, { query: { sort: 'sold', page: 1 } }],
  ['GET /war-room/sales/{name}', 'read', { name: 'phone' }],
  ['GET /war-room/sales/{name}/claims', 'read', { name: 'phone' }],
  ['GET /v1/audit', 'read'],
];

const document = (await callAs(gateway, 'read', 'GET /v1/openapi.json')).json;
const operations = new Map(
  Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => [`${method.toUpperCase()} ${path}`, operation]),
  ),
);

const ajv = new Ajv({ strict: false, formats: { 'date-time': (text) => !Number.isNaN(Date.parse(text)) } });

/** What is wrong with `value`, or null. */
function errorsIn(schema, value) {
  const validate = ajv.compile({ allOf: [schema], components: document.components });
  return validate(value) ? null : validate.errors;
}

/** The same for an answer, by its status and its media type. */
function errorsInAnswer({ responses }, answer) {
  const [type] = answer.headers['content-type'].split(';');
  const { schema } = (responses[answer.status] ?? responses.default).content[type];
  return errorsIn(schema, type.endsWith('json') ? answer.json : answer.text);
}

t.test('every route has a summary and a schema for its answer, and is called below', async (t) => {
  t.strictSame([...operations.keys()].sort(), [...new Set(CALLS.map(([route]) => route))].sort());
  t.equal(new Set([...operations.values()].map(({ operationId }) => operationId)).size, operations.size);
  for (const [route, { summary, responses }] of operations) {
    t.ok(summary, `${route} has a summary`);
    for (const { schema } of Object.values(responses[200].content))
      t.ok(errorsIn(schema, 17), `${route} has a schema that does not take just anything`);
  }
});

t.test('each route refuses the roles below its own, and answers as its schema says', async (t) => {
  for (const [route, role, params = {}, { json, query = {} } = {}] of CALLS) {
    const operation = operations.get(route);
    const request = `${route.replace(/\{(\w+)\}/g, (_, name) => params[name])}?${new URLSearchParams(query)}`;
    const [method, path] = request.split(' ');
    const anonymous = await gateway.admin(path, { method, json });
    if (role) t.equal(anonymous.status, 401, `${route} needs a token`);
    for (const lower of ROLES.slice(0, Math.max(0, ROLES.indexOf(role)))) {
      const refusal = await callAs(gateway, lower, request, { json });
      t.has(refusal.json, { status: 403, reason: 'forbidden' }, `${route} is refused to ${lower}`);
      t.equal(errorsInAnswer(operation, refusal), null);
    }

    const answer = role ? await callAs(gateway, role, request, { json }) : anonymous;
    t.ok(answer.status < 300, `${route} is served to ${role}`, { answer: answer.text });
    t.equal(errorsInAnswer(operation, answer), null, `the answer of ${route}`);
    if (json) t.equal(errorsIn(operation.requestBody.content['application/json'].schema, json), null, 'and its body');
    for (const [name, value] of Object.entries({ ...params, ...query })) {
      const { schema } = operation.parameters.find((parameter) => parameter.name === name);
      t.equal(errorsIn(schema, value), null, `and its parameter ${name}`);
    }
    const lowest = ROLES.find((one) => CALLS.some((call) => call[0] === route && call[1] === one));
    t.equal(operation['x-role'], lowest, 'and the document gives its role');
  }
});

t.test('each change is in the audit log, without a token or a buyer', async (t) => {
  const { text, json } = await callAs(gateway, 'read', 'GET /v1/audit?limit=1000');
  const changes = CALLS.filter(([route, , , options]) => !route.startsWith('GET') && !options?.query?.dry_run);
  t.strictSame(
    json.entries.map(({ action, role, ok }) => [action, role, ok]).reverse(),
    changes.map(([route, role]) => [route.replace(/\{(\w+)\}/g, ':$1'), role, true]),
  );
  const builtIn = json.entries.filter(({ action }) => !action.includes('/v1/notes'));
  t.strictSame(
    builtIn.filter(({ target }) => !target),
    [],
  );
  t.notMatch(text, /token-of-the-tests|\b(?:ann|bob|cat)\b/);
});
