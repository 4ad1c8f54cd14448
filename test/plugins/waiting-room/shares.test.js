import t from 'tap';
import { Buyer, figures, pollAll, START, startRoom, statesOf } from '../../support/room.js';
import { startShop } from '../../support/shop.js';
import { tally } from '../../support/wait.js';

const shop = await startShop(t);
const lane = (name, terms) => ({ name, where: { 'header.x-lane': name }, ...terms });

async function crowd(gateway, sizes) {
  const buyers = Object.entries(sizes).flatMap(([name, length]) =>
    Array.from({ length }, (_, index) => new Buyer(`${name}-${index}`, { 'x-lane': name })),
  );
  for (const buyer of buyers) await buyer.poll(gateway);
  return buyers;
}

/** The passes of each lane, once a crowd that came early has been drawn. Buyers poll in the order of `sizes`. */
async function passesOf(t, stock, lanes, sizes, leaves = () => false) {
  const { gateway, pass, clock } = await startRoom(t, { shop, sale: { stock, starts_at: START }, room: { lanes } });
  const staying = (await crowd(gateway, sizes)).filter((buyer) => !leaves(buyer));
  clock.advance(60_000);
  for (const buyer of staying) {
    await figures(gateway);
    await buyer.poll(gateway);
  }
  await pass(9);
  await pollAll(gateway, staying);
  await pass(8);
  const admitted = (await pollAll(gateway, staying)).filter(({ state }) => state === 'admitted');
  return tally(admitted.map((status) => status.lane));
}

t.test('a lane of higher priority goes first, even if the others poll sooner after the draw', async (t) => {
  const lanes = [lane('gold', { priority: 2 }), lane('silver', { priority: 1 }), lane('last', { priority: -1 })];
  t.same(await passesOf(t, 8, lanes, { last: 3, general: 9, silver: 3, gold: 3 }), { gold: 3, silver: 3, general: 2 });
});

t.test('lanes of one priority get their shares, and those without one split the rest', async (t) => {
  const lanes = [lane('gold', { share: '60%' }), lane('press')];
  t.same(await passesOf(t, 10, lanes, { general: 9, press: 9, gold: 9 }), { gold: 6, press: 2, general: 2 });
});

t.test('a lane that is empty, or whose people have left, leaves no pass unused', async (t) => {
  const lanes = [lane('gold', { priority: 1 }), lane('press', { share: '80%' }), lane('empty', { share: '10%' })];
  const passes = await passesOf(t, 10, lanes, { general: 12, press: 2, gold: 6 }, ({ user }) =>
    /gold-[1-5]/.test(user),
  );
  t.same(passes, { gold: 1, press: 2, general: 7 });
});

t.test('a buyer who lets a pass run out goes to the back of the general lane', async (t) => {
  const room = { pass: '5s', lanes: [lane('gold', { priority: 1 })] };
  const { gateway, pass } = await startRoom(t, { shop, sale: { stock: 1 }, room });
  const buyers = await crowd(gateway, { gold: 1, general: 2 });
  await pass(5);
  t.has(await buyers[0].poll(gateway), { state: 'waiting', lane: 'general', place: 3, pass_expired: true });
  t.same(await statesOf(gateway, buyers), ['waiting', 'admitted', 'waiting']);
  const lanes = [
    { name: 'general', joined: 3, admitted: 1, waiting: 2 },
    { name: 'gold', joined: 1, admitted: 1, waiting: 0 },
  ];
  t.has(await figures(gateway), { joined: 4, admitted: 2, lanes });
});
