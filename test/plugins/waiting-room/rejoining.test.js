import t from 'tap';
import { ME, startAccountShop } from '../../support/accounts.js';
import { sluice, writeConfig } from '../../support/gateway.js';
import { Buyer, figures, roomConfig, START, startRoom } from '../../support/room.js';

// A buyer who has a number gets another: by an invitation, after an eviction, or when their pass has run out.

const shop = await startAccountShop(t);
const lanes = [{ name: 'press', invitation: true }];
const ballot = { opens_at: '2027-01-01T00:00:00Z' };

const buyerPath = (id) => `/v1/rooms/phone/buyers/${id}`;

const file = writeConfig(t, roomConfig({ shop, room: { lanes } }));
const links = JSON.parse((await sluice(['room', 'invite', 'phone', '--count', '2', '--json', '-c', file])).stdout);
const [first, second] = links.map(({ link }) => ({
  'room-invitation': new URL(link, 'http://shop.example').searchParams.get('invite'),
}));

t.test("a ballot's entry that is made with a ticket names its account, so that a winner can be told", async (t) => {
  const options = { shop, account: ME, sale: { starts_at: START }, room: { lanes, ballot, pass: '5s' } };
  const { gateway, clock } = await startRoom(t, options);
  const [ann, bob] = [new Buyer('ann.1'), new Buyer('bob.1')];
  await Promise.all([ann.poll(gateway), bob.poll(gateway)]);
  ann.headers = first;
  t.equal((await ann.poll(gateway)).lane, 'press');
  await gateway.admin(buyerPath('bob'), { method: 'DELETE' });
  clock.advance(6000);
  t.equal((await bob.poll(gateway)).ballot.result, 'entered');
  for (const account of ['ann', 'bob'])
    t.has((await gateway.admin(buyerPath(account))).json.ballot, { account, result: 'entered' });
});

t.test("an invitation that comes as the ballot closes does not cost the buyer's entry", async (t) => {
  const { gateway, clock } = await startRoom(t, { shop, sale: { starts_at: START }, room: { lanes, ballot } });
  const ann = new Buyer('ann');
  const { entry } = (await ann.poll(gateway)).ballot;
  ann.headers = first;
  clock.advance(60_000);
  t.has(await ann.poll(gateway), { lane: 'general', ballot: { entry } });
  t.equal((await figures(gateway)).joined, 1);
});

t.test('an evicted buyer needs a new invitation to a room that is by invitation', async (t) => {
  const { gateway, clock } = await startRoom(t, { shop, room: { lanes, invitation_only: true, pass: '5s' } });
  const ann = new Buyer('ann', first);
  await ann.poll(gateway);
  clock.advance(6000);
  t.has(await ann.poll(gateway), { lane: 'press', place: 2 }, 'one whose pass has run out needs none');
  await gateway.admin(buyerPath('ann'), { method: 'DELETE' });
  clock.advance(6000);
  t.equal((await ann.poll(gateway)).state, 'blocked');
  ann.headers = second;
  t.has(await ann.poll(gateway), { lane: 'press', place: 3 });
});

t.test('a ticket takes no new place for an account that the shop no longer knows', async (t) => {
  const { gateway, clock } = await startRoom(t, { shop, account: ME, room: { pass: '5s' } });
  const cy = new Buyer('cy.1');
  t.equal((await cy.poll(gateway)).state, 'admitted');
  await shop.send('/logout', cy.user);
  clock.advance(3_600_000);
  t.equal((await cy.poll(gateway)).state, 'no_user');
});
