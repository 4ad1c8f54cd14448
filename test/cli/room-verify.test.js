import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import t from 'tap';
import { BallotCheck } from '../../dist/src/server/room/ballot-check.js';
import { readBallotDocument } from '../../dist/src/server/room/ballot-document.js';
import { ME, startAccountShop } from '../support/accounts.js';
import { sluice, startGateway } from '../support/gateway.js';
import { PAGES, read } from '../support/manual.js';
import { startRedis } from '../support/redis.js';
import { Buyer, pollAll, ROOM, roomConfig } from '../support/room.js';
import { scratchFolder } from '../support/scratch.js';
import { until } from '../support/wait.js';

const folder = scratchFolder(t);
const examples = PAGES.find(({ file }) => file === 'docs/ballot.md').all('code');
const exampleIn = (language) => examples.find(({ lang }) => lang === language).text;
const EXAMPLE = JSON.parse(exampleIn('json'));

function saved(content, name = 'ballot.json') {
  writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  return join(folder, name);
}

/** The lines "lane,place,entry" by the program in the docs, which shares no code with Sluice. */
async function strangersOrder(document) {
  const { stdout } = await promisify(execFile)(process.execPath, [saved(exampleIn('js'), 'draw.mjs'), saved(document)]);
  return stdout.trim().split('\n').sort();
}

const verify = (...args) => sluice(['room', 'verify', ...args], { cwd: folder });

t.test('a ballot on two gateways gives the wins that a stranger computes from its document', async (t) => {
  const [redis, shop] = [await startRedis(t), await startAccountShop(t)];
  const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString();
  const opens_at = inHours(-2);
  const lanes = [{ name: 'late', where: { 'header.x-lane': 'late' }, priority: -1 }];
  const startBoth = (closes_at) => {
    const room = { lanes, ballot: { opens_at, closes_at } };
    const config = roomConfig({ shop, redis: redis.url, account: ME, sale: { stock: 3 }, room });
    return Promise.all([startGateway(t, config), startGateway(t, config)]);
  };
  const entrants = (device) =>
    Array.from({ length: 30 }, (_, at) => new Buyer(`buyer${at}.${device}`, at >= 25 ? { 'x-lane': 'late' } : {}));

  const first = await startBoth(inHours(1));
  const entered = await Promise.all(entrants(1).map((buyer, at) => buyer.poll(first[at % 2])));
  const { commitment, url } = entered[0].ballot;
  const early = await readBallotDocument(first[0].url + url);
  t.match(early, { commitment, seed: undefined, entries: undefined });
  t.throws(() => new BallotCheck(early, {}), /has no draw yet/);
  await Promise.all(first.map(({ stop }) => stop()));

  const [a, b] = await startBoth(inHours(-1));
  const buyers = entrants(2);
  const results = await until(async () => {
    const ballots = (await pollAll(b, buyers)).map(({ ballot }) => ballot);
    return ballots.filter((ballot) => ballot?.result === 'won').length === 3 && ballots;
  });
  const told = buyers.map(({ status: { lane, ballot } }) => `${lane},${ballot.place},${ballot.entry}`).sort();
  t.same(await strangersOrder((await b.send(url)).json), told);
  const winners = buyers.filter(({ status }) => status.state === 'admitted');
  t.same(winners.map(({ status: { lane, ballot } }) => `${lane} ${ballot.place}`).sort(), [
    'general 1',
    'general 2',
    'general 3',
  ]);

  const { entry, place } = results[7];
  t.equal(entry, entered[7].ballot.entry, 'an entry follows its account to another device');
  t.match(await verify(b.url + ROOM, '--commitment', commitment, '--entry', entry, '--place', `${place}`), {
    code: 0,
    stdout: new RegExp(`is verified. Entries: 30.\n.*you kept.\n.* has place ${place} of 25 in the lane general`),
  });
  const { stdout } = await verify(b.url + url, '--order');
  t.same(stdout.replaceAll("'", '').trim().split('\n').slice(1).sort(), told);

  t.equal(await buyers.find((buyer) => !winners.includes(buyer)).buy(a), 'waiting');
  t.equal(await winners[0].buy(a), 200);
  await until(async () => (await winners[0].poll(b)).ballot.result === 'bought');
});

t.test("the docs' example has the order that they give", async (t) => {
  const order = [...new BallotCheck(EXAMPLE, {}).order()];
  t.same(order.map((row) => Object.values(row).join()).sort(), await strangersOrder(EXAMPLE));
  const idsIn = (name) => order.filter(({ lane }) => lane === name).map(({ entry }) => entry);
  t.match(read('docs/ballot.md'), `\`${idsIn('general').join(' ')}\` and \`${idsIn('members').join(' ')}\``);
});

t.test('each way to tamper with a draw is named', async (t) => {
  const { entries } = EXAMPLE;
  const mismatches = (change, claims = {}) => new BallotCheck({ ...EXAMPLE, ...change }, claims).mismatches.join('\n');
  const { place } = new BallotCheck(EXAMPLE, { entry: 'a1' }).entrant;
  t.equal(mismatches({}, { commitment: EXAMPLE.commitment.toUpperCase(), entry: 'a1', place }), '');
  t.match(mismatches({}, { commitment: '0'.repeat(64) }), /^The commitment has changed/);
  t.match(mismatches({ entries: { ...entries, press: ['a1'] } }), /^The entry a1 is listed more than once/);
  t.equal(mismatches({ entries: { general: ['', ''] } }), '', 'lost entries are no repeats');
  t.match(mismatches({ entries: { members: entries.members } }, { entry: 'a1' }), /^The entry a1 is not among/);
  t.match(mismatches({}, { entry: 'a1', place: place + 1 }), `place ${place}, and not place ${place + 1}`);
  t.match(await verify(saved({ ...EXAMPLE, seed: 'other' })), {
    code: 1,
    stdout: '',
    stderr: /NOT verified.\nThe seed is not the one committed to/,
  });
});

t.test('a file that is no whole document is refused with the cause', async (t) => {
  const reading = (content) => readBallotDocument(saved(content));
  t.same(await reading(`\ufeff${exampleIn('json').replaceAll('\n', '\r\n')}`), EXAMPLE);
  await t.rejects(reading(exampleIn('json').slice(0, -9)), /is not whole JSON/);
  await t.rejects(reading({ ...EXAMPLE, format: 2 }), /needs a later Sluice/);
  await t.rejects(
    reading({ ...EXAMPLE, entries: { general: ['a\nb'] } }),
    /"entries.general.0": expected an entry's id/,
  );
  await t.rejects(readBallotDocument(join(folder, 'none.json')), /there is no such file; an address is written as/);
});
