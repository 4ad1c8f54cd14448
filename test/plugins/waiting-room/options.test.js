import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { sluice, startGateway, writeConfig } from '../../support/gateway.js';
import { AS_BROWSER, figures, lineUp, ROOM, roomConfig, START, statesOf } from '../../support/room.js';
import { scratchFolder } from '../../support/scratch.js';
import { startShop } from '../../support/shop.js';
import { manualClock, tally } from '../../support/wait.js';

const shop = await startShop(t);

t.test('a mistake in the options is named', async (t) => {
  const folder = scratchFolder(t);
  writeFileSync(join(folder, 'wide.html'), '\ufeff<p>', 'utf16le');
  writeFileSync(join(folder, 'huge.html'), ' '.repeat(2 ** 20 + 1));
  const mistakes = [
    [{ room: { rate: undefined } }, /expected a "rate", such as 100\/s/],
    [{ room: { rate: '20000/s' } }, /rate: expected a rate of at most 10000\/s/],
    [{ room: { sale: 'phnoe' } }, /unknown sale "phnoe"/],
    [{ room: { pass: '2s' } }, /pass: expected at least 5s/],
    [{ room: { margin: '-5%' } }, /margin: expected a margin/],
    [{ room: { template: 'none.html' } }, /template: expected an HTML file.*ENOENT/],
    [{ room: { template: join(folder, 'wide.html') } }, /template: expected an HTML file in UTF-8/],
    [{ room: { template: join(folder, 'huge.html') } }, /larger than 1MB/],
    [{ user: 'body.user' }, /a top-level "user" that a poll can carry/],
    [{ user: undefined }, /a top-level "user" that names the buyer/],
    [{ redis: 'redis://127.0.0.1:1', secret: undefined }, /a top-level "secret"/],
  ];
  for (const [options, message] of mistakes)
    await t.rejects(startGateway(t, roomConfig({ shop, ...options })), message);

  const config = roomConfig({ shop });
  config.routes[1].chain[0]['waiting-room'].rate = '5/s';
  await t.rejects(startGateway(t, config), /rate: expected no "rate", or the same as on the route "buy"/);
});

t.test('sluice check accepts a room, and writes nothing', async (t) => {
  const folder = scratchFolder(t);
  const room = { rate: '600/m', margin: 0.5, per_address: '4' };
  const file = writeConfig(t, roomConfig({ shop, room, secret: undefined }), folder);
  t.has(await sluice(['check', '-c', file]), { code: 0 });
  t.notOk(existsSync(join(folder, '.sluice')));
});

t.test('each sale has a room of its own', async (t) => {
  const config = roomConfig({ shop });
  config.sales.Tab_2 = { sku: '7', stock: 1 };
  const chain = [{ 'waiting-room': { sale: 'Tab_2', rate: '30/m', margin: 0 } }];
  config.routes.splice(2, 0, { name: 'tablet', match: { path: '/tablet' }, chain });
  const gateway = await startGateway(t, config);
  const [buyer] = await lineUp(gateway, 1);
  t.equal((await gateway.send('/tablet', { user: 'quick' })).result, 200);
  const { room } = (await buyer.send(gateway, '/tablet')).json;
  t.has((await buyer.send(gateway, room)).json, { sale: 'Tab_2', state: 'waiting', place: 2 });
  t.has((await gateway.admin('/v1/rooms')).json, [
    { sale: 'phone', joined: 1, rate: 100 },
    { sale: 'Tab_2', joined: 2, rate: 0.5 },
  ]);
});

t.test('a template is served as it was saved, with the script before the end of its body', async (t) => {
  const folder = scratchFolder(t);
  writeFileSync(join(folder, 'wait.html'), '\ufeff<body>\r\n排队 $& <b data-room="position"></b>\r\n</BODY>');
  const config = roomConfig({ shop, sale: { starts_at: START }, room: { template: 'wait.html' } });
  const gateway = await startGateway(t, writeConfig(t, config, folder), { clock: manualClock() });
  for (const path of ['/products/42', ROOM]) {
    const { text } = await gateway.send(path, { user: 'a', headers: AS_BROWSER });
    t.match(text, /^<body>\r\n排队 \$& <b data-room="position"><\/b>\r\n<noscript>.*<\/script><\/BODY>$/s);
  }
});

/** Puts a new step in place of the old one as a reload does, on `PUT /v1/terms`. */
const RELOADER = `
import room from '${new URL('../../../dist/plugins/waiting-room/index.js', import.meta.url)}';
export default { ...room, name: 'reloading-room', create(options, host) {
  const build = (options) => {
    const built = {};
    const endpoint = (_name, poll) => { built.poll = poll; };
    const admin = (route) => { built.route = route; };
    built.step = room.create(options, { ...host, endpoint, admin, perConfig: (_key, make) => make() });
    return built;
  };
  let live = build(options);
  host.endpoint('room', (request) => live.poll(request));
  host.admin({ ...live.route, handle: () => live.route.handle() });
  host.admin({ method: 'PUT', path: '/v1/terms', async handle(_params, { abandon, ...terms }) {
    const [old, next] = [live, build({ ...options, ...terms })];
    if (abandon) return {};
    await next.step.start();
    live = next;
    await old.step.stop();
    return {};
  } });
  return { onRequest: (request) => live.step.onRequest(request), start: () => live.step.start(), stop: () => live.step.stop() };
} };`;

t.test('a step that replaces another keeps the line, and its rate holds at once', async (t) => {
  const plugin = join(scratchFolder(t), 'reloader.mjs');
  writeFileSync(plugin, RELOADER);
  const clock = manualClock();
  const chain = [{ 'reloading-room': { sale: 'phone', rate: '2/s' } }];
  const config = { shop, plugins: [plugin], sales: { phone: { sku: '42', stock: 100 } }, chain };
  const gateway = await startGateway(t, config, { clock });
  const buyers = await lineUp(gateway, 30);
  const seen = [];
  for (const json of [{ rate: 10 }, { rate: 50, abandon: true }, { rate: 1 }]) {
    await gateway.admin('/v1/terms', { method: 'PUT', json });
    clock.advance(1000);
    await figures(gateway);
    seen.push([await gateway.metric('sluice_room_rate'), tally(await statesOf(gateway, buyers)).admitted]);
  }
  t.same(seen, [
    [10, 12],
    [10, 22],
    [1, 23],
  ]);
  t.has(await figures(gateway), { joined: 30 });
});
