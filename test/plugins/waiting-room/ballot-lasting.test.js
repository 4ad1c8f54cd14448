import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { startGateway, writeConfig } from '../../support/gateway.js';
import { startRedis } from '../../support/redis.js';
import { Buyer, figures, lineUp, pollAll, ROOM, roomConfig } from '../../support/room.js';
import { scratchFolder } from '../../support/scratch.js';
import { startShop } from '../../support/shop.js';
import { manualClock, tally, until } from '../../support/wait.js';

const shop = await startShop(t);
const redis = await startRedis(t);
const HOUR = 3_600_000;
const iso = (time) => new Date(time).toISOString();

const withoutTickets = (buyers) => buyers.map(({ user }) => new Buyer(user));
const entriesOf = async (gateway, buyers) =>
  (await pollAll(gateway, withoutTickets(buyers))).map(({ ballot }) => ballot);
const resultsOf = async (gateway) => (await gateway.admin('/v1/rooms/phone/ballot/results')).json.results;
const documentOf = async (gateway) => (await gateway.send(`${ROOM}/ballot`)).json;

/** Starts gateways of one ballot on the shared Redis, each in the folder that it is given. */
async function ballotOnRedis(t) {
  await redis.call('FLUSHALL');
  const opens_at = iso(Date.now() - 2 * HOUR);
  const [open, closed] = [iso(Date.now() + HOUR), iso(Date.now() - HOUR)];
  return (folder, { isClosed = false } = {}) => {
    const room = { ballot: { opens_at, closes_at: isClosed ? closed : open } };
    return startGateway(t, writeConfig(t, roomConfig({ shop, redis: redis.url, room }), folder));
  };
}

/** The room's keys only, so that the sale needs no recovery. */
const loseRoom = async () => redis.call('DEL', ...(await redis.call('KEYS', '*room.phone*')));
const storedEntries = async () => redis.call('HLEN', (await redis.call('KEYS', '*room.phone*:entries'))[0] ?? 'none');

t.test('without Redis, entries, wins and events go on across restarts, while nobody is present', async (t) => {
  const office = await startShop(t);
  const clock = manualClock();
  const ballot = { opens_at: iso(clock.now() + HOUR) };
  const events = { webhook: { url: office.url, secret: randomBytes(24).toString('base64') } };
  const config = roomConfig({ shop, events, sale: { starts_at: iso(clock.now() + 48 * HOUR) }, room: { ballot } });
  const file = writeConfig(t, config);
  let gateway = await startGateway(t, file, { clock });
  async function restartAfter(time) {
    await gateway.stop();
    clock.advance(time);
    gateway = await startGateway(t, file, { clock });
    await figures(gateway);
  }
  const sent = (type) => {
    const bodies = office.seen.map(({ body }) => JSON.parse(body)).filter((event) => event.type === type);
    return [...new Set(bodies.map(({ data }) => data.entry ?? data.seed))].sort();
  };

  t.has(await new Buyer('early').poll(gateway), { state: 'not_started', ballot: { result: 'not_open' } });
  clock.advance(HOUR);
  const buyers = await lineUp(gateway, 6);
  await restartAfter(47 * HOUR);
  await until(() => sent('ballot.won').length === 2);
  const first = await resultsOf(gateway);
  t.same(tally(first.map(({ result }) => result)), { won: 2, waiting: 4 });
  const winner = buyers.find(({ status }) => status.ballot.entry === first[0].entry);
  t.equal(await winner.buy(gateway), 200);
  t.match((await winner.send(gateway, '/orders', { json: { sku: '42' } })).json.detail, /pass has been used/);
  await gateway.admin(`/v1/rooms/phone/buyers/${first[2].entry}`, { method: 'DELETE' });

  await restartAfter(HOUR);
  const results = (await resultsOf(gateway)).map(({ result }) => result);
  t.same(results, ['bought', 'expired', 'evicted', 'won', 'waiting', 'waiting']);
  await until(() => sent('ballot.won').length === 3 && sent('ballot.expired').length === 1);
  t.same(sent('ballot.won'), [0, 1, 3].map((index) => first[index].entry).sort());
  t.same([sent('ballot.expired'), sent('ballot.drawn')], [[first[1].entry], [(await documentOf(gateway)).seed]]);
  const expired = buyers.find(({ status }) => status.ballot.entry === first[1].entry);
  t.equal(await expired.buy(gateway), 'waiting');
  t.has(await expired.poll(gateway), { place: 7, ballot: { result: 'expired', place: 2 } });
  t.has(await new Buyer('late').poll(gateway), { state: 'waiting', place: 8, ballot: { result: 'not_entered' } });
});

t.test('a Redis that is lost while every gateway is down gets the entries, the draw and the wins back', async (t) => {
  const start = await ballotOnRedis(t);
  const folder = scratchFolder(t);
  const first = await start(folder);
  const buyers = await lineUp(first, 8, 'private');
  const { commitment, opens_at } = await documentOf(first);
  await first.stop();
  t.notMatch(
    readFileSync(join(folder, `.sluice/rooms/phone/ballot-${Date.parse(opens_at)}.copy.jsonl`), 'utf8'),
    'private',
  );
  await loseRoom();

  const second = await start(folder, { isClosed: true });
  await until(async () => (await figures(second)).inside === 2);
  const [document, results, entries] = [
    await documentOf(second),
    await resultsOf(second),
    await entriesOf(second, buyers),
  ];
  t.has(document, { commitment, entries: { general: buyers.map(({ status }) => status.ballot.entry) } });
  await second.stop();
  await loseRoom();

  const fresh = await start(scratchFolder(t), { isClosed: true });
  t.has(await figures(fresh), { joined: 0 }, 'a gateway without the file knows nothing');
  await start(folder, { isClosed: true });
  await until(async () => (await figures(fresh)).inside === 2);
  t.same(
    [await documentOf(fresh), await resultsOf(fresh), await entriesOf(fresh, buyers)],
    [document, results, entries],
  );
  t.has(await figures(fresh), { joined: 8, admitted: 2 });
});

t.test('running gateways restore a lost Redis, and add their entries to a ballot that began anew', async (t) => {
  const start = await ballotOnRedis(t);
  const folder = scratchFolder(t);
  const first = await start(folder);
  const buyers = await lineUp(first, 5);
  const ids = buyers.map(({ status }) => status.ballot.entry);
  await loseRoom();
  await until(async () => (await storedEntries()) === 5);
  await first.stop();
  await loseRoom();

  const fresh = await start(scratchFolder(t));
  await lineUp(fresh, 2, 'meanwhile');
  await start(folder);
  await until(async () => (await figures(fresh)).joined === 7);
  t.same(
    (await pollAll(fresh, buyers)).map(({ ballot }) => ballot.entry),
    ids,
  );
  t.equal(await storedEntries(), 7);
});

t.test('a Redis that goes back to an old snapshot gets the later entries back before the draw', async (t) => {
  const start = await ballotOnRedis(t);
  const folder = scratchFolder(t);
  const first = await start(folder);
  const early = await lineUp(first, 2, 'early');
  const keys = await redis.call('KEYS', '*room.phone*');
  await Promise.all(keys.map((key, index) => redis.call('COPY', key, `snapshot:${index}`)));
  const later = await lineUp(first, 3, 'later');
  await first.stop();
  await loseRoom();
  await Promise.all(keys.map((key, index) => redis.call('RENAME', `snapshot:${index}`, key)));

  const second = await start(folder, { isClosed: true });
  const { entries } = await until(async () => {
    const document = await documentOf(second);
    return document.seed && document;
  });
  t.same(entries, { general: [...early, ...later].map(({ status }) => status.ballot.entry) });
  t.equal(await storedEntries(), 5);
});
