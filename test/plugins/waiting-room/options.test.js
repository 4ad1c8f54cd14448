import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { apply } from '../../support/editable.js';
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
  const invited = (name, share) => ({ name, invitation: true, share });
  const mistakes = [
    [{ room: { rate: undefined } }, /expected a "rate", such as 100\/s/],
    [{ room: { rate: '20000/s' } }, /rate: expected a rate of at most 10000\/s/],
    [{ room: { sale: 'phnoe' } }, /unknown sale "phnoe"/],
    [{ room: { pass: '2s' } }, /pass: expected at least 5s/],
    [{ room: { margin: '-5%' } }, /margin: expected a margin/],
    [{ room: { template: 'none.html' } }, /template: expected an HTML file.*ENOENT/],
    [{ room: { template: join(folder, 'wide.html') } }, /template: expected an HTML file in UTF-8/],
    [{ room: { template: join(folder, 'huge.html') } }, /larger than 1MB/],
    [{ room: { lanes: [{ name: 'gold' }] } }, /expected "where", "accounts" or "invitation: true"/],
    [{ room: { lanes: [invited('general')] } }, /"general" is the lane of everyone else/],
    [{ room: { lanes: [invited('a'), invited('a')] } }, /a different name for each lane/],
    [{ room: { lanes: [invited('a', '60%'), invited('b', '50%')] } }, /add up to 100% at most/],
    [{ room: { invitation_only: true } }, /invitation_only: expected "lanes" too/],
    [{ room: { ballot: { opens_at: START } } }, /expected a "closes_at", since the sale has no "starts_at"/],
    [{ room: { ballot: { opens_at: START, closes_at: START } } }, /opens_at: expected a time before "closes_at"/],
    [{ room: { ballot: { opens_at: START }, margin: '5%' } }, /margin: expected no "margin" in a ballot/],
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

t.test('a reload keeps the line, and its rate holds at once', async (t) => {
  const [shop, clock] = [await startShop(t), manualClock()];
  const config = (rate, ...others) => ({
    shop,
    watch: 'off',
    sales: { phone: { sku: '42', stock: 100 } },
    chain: [{ 'waiting-room': { sale: 'phone', rate } }, ...others],
  });
  const gateway = await startGateway(t, config('2/s'), { clock });
  const buyers = await lineUp(gateway, 30);
  const seen = [];
  for (const next of [config('10/s'), config('50/s', 'no-such-plugin'), config('1/s')]) {
    await apply(gateway, next);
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
