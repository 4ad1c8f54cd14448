import { readdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { readConfig } from '../../dist/src/config/config.js';
import { EVENT_TYPES } from '../../dist/src/config/events.js';

function read(types) {
  const text = `upstreams: { shop: { servers: [http://127.0.0.1:1] } }
routes: [{ name: all, match: { path: /* } }]
events:
  kafka: { brokers: 127.0.0.1:1, topic: sluice, types: ${types} }
`;
  const problems = [];
  const config = readConfig({ file: 'gateway.yaml', text, environment: {} }, problems);
  return problems.length > 0 ? problems.map(({ line, message }) => `${line}: ${message}`) : config.events.kafka.types;
}

t.test('types are whole, or all of one subject, in any letter case', async (t) => {
  t.same(read('claim.sold'), ['claim.sold']);
  t.same(read('[Claim.Sold, sale.*, ballot.won, coupon.*]'), ['claim.sold', 'sale.*', 'ballot.won', 'coupon.*']);
});

t.test('an unknown type is an error that says what is likely meant', async (t) => {
  const error = (meant, got) => [
    `4: expected a known event type such as ${meant}, or NAME.* for your plugin's, got "${got}"`,
  ];
  t.same(read('[claim.slod]'), error('claim.sold', 'claim.slod'));
  t.same(read('[refund_due]'), error('claim.refund_due', 'refund_due'));
  t.same(read('[claims.*]'), error('claim.*', 'claims.*'));
  t.match(read('claim.sold claim.expired'), [/expected a known event type/]);
  t.match(read('[]'), [/expected at least one entry/]);
});

t.test('a filter can name every type that the scripts write, and the docs explain each', async (t) => {
  const folder = new URL('../../src/ledger/stores/redis/lua/', import.meta.url);
  const scripts = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.lua'));
  const lua = scripts.map((name) => readFileSync(new URL(name, folder), 'utf8')).join('');
  const written = [...lua.matchAll(/\b(?:record|record_terms|record_supply|change)\('(\w+)'/g)].map(([, type]) => type);
  const known = EVENT_TYPES.map((type) => type.split('.')[1]);
  t.ok(written.length > 20);
  t.same(
    written.filter((type) => !known.includes(type)),
    [],
  );
  const docs = readFileSync(new URL('../../docs/events.md', import.meta.url), 'utf8');
  t.same(
    EVENT_TYPES.filter((type) => !docs.includes(`\`${type}\``)),
    [],
  );
});
