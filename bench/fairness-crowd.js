// The buyers of fairness.js. A bot wants the same as a person, but comes first, asks more often and never hesitates.
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { ROOM } from '../test/support/room.js';
import { Poller } from './poller.js';

const BOT_EVERY = 100;
export const BOT_SHARE = 1 / BOT_EVERY;

/** For people, and as many again for bots, which never wait behind them. */
const CONNECTIONS = 50;
const ORDER = '{"sku":"42"}';

/** Milliseconds: the most that a person takes to press Buy, and the span of their clicks in a sale without a room. */
const HESITATION = 3000;
const RUSH = 10_000;

/** A sale that has not sold out this long after its start is given up. */
const LONGEST_SALE = 300_000;

const sleepUntil = (time) => sleep(Math.max(0, time - Date.now()));

function kindOf(url) {
  const [pool, poller] = [new Pool(url, { connections: CONNECTIONS }), new Poller(url, CONNECTIONS)];
  return { pool, poller, members: [], requests: 0, wins: 0, noShows: 0 };
}

export class Crowd {
  people;
  bots;
  #buyers;
  #eagerness;
  #startsAt;
  /** The bots' extra polls: how many have been made, and those under way. */
  #extras = 0;
  #pestering = new Set();

  constructor(url, { buyers, eagerness, startsAt }) {
    this.people = kindOf(url);
    this.bots = kindOf(url);
    this.#eagerness = eagerness;
    this.#startsAt = startsAt;
    this.#buyers = Array.from({ length: buyers }, (_, number) => {
      const bot = number % BOT_EVERY === 0;
      const kind = bot ? this.bots : this.people;
      // A third of each kind never buys.
      const buyer = { bot, kind, willing: number % 3 > 0, cookie: `sid=buyer-${number}`, ticket: '', done: false };
      kind.members.push(buyer);
      return buyer;
    });
  }

  close() {
    const kinds = [this.people, this.bots];
    for (const { poller } of kinds) poller.close();
    return Promise.all(kinds.map(({ pool }) => pool.destroy()));
  }

  /** Without a room: a person presses Buy once, and a bot keeps pressing over the same span. */
  rush() {
    return Promise.all(
      this.#buyers.map(async (buyer) => {
        const clicks = buyer.bot ? this.#eagerness : 1;
        const first = Math.random();
        for (let click = 0; click < clicks && buyer.willing; click++) {
          await sleepUntil(this.#startsAt + ((first + click) * RUSH) / clicks);
          await buy(buyer);
        }
      }),
    );
  }

  /** With one: all join before the start, and poll until they have had their turn or hear that it is sold out. */
  async queue() {
    const span = 0.8 * (this.#startsAt - Date.now());
    await Promise.all(
      this.#buyers.map(async (buyer) => {
        if (!buyer.bot) await sleep(Math.random() * span);
        while (!buyer.done && Date.now() < this.#startsAt + LONGEST_SALE) {
          this.#pester();
          const wait = await poll(buyer, true);
          if (!buyer.done) await sleep(1000 * wait);
        }
      }),
    );
    await Promise.all(this.#pestering);
  }

  /** Keeps each bot at its multiple of the average person's requests. Every other round goes without tickets. */
  #pester() {
    const { people, bots } = this;
    const count = bots.members.length;
    const due = (this.#eagerness - 1) * count * (people.requests / people.members.length);
    for (; this.#extras < due; this.#extras++) {
      const withTicket = Math.floor(this.#extras / count) % 2 === 0;
      const extra = poll(bots.members[this.#extras % count], withTicket).then(() => this.#pestering.delete(extra));
      this.#pestering.add(extra);
    }
  }
}

/** Acts on the answer, and returns the seconds until the next poll. */
async function poll(buyer, withTicket) {
  buyer.kind.requests++;
  const headers = `Cookie: ${buyer.cookie}\r\n${withTicket ? `Room-Ticket: ${buyer.ticket}\r\n` : ''}`;
  const { state, ticket = buyer.ticket, poll_after = 2 } = await buyer.kind.poller.post(ROOM, headers);
  buyer.ticket = ticket;
  if (state === 'sold_out') buyer.done = true;
  if (state === 'admitted' && !buyer.done) {
    buyer.done = true;
    if (!buyer.bot) await sleep(Math.random() * HESITATION);
    if (buyer.willing) await buy(buyer);
    else buyer.kind.noShows++;
  }
  return poll_after;
}

async function buy(buyer) {
  if ((await post(buyer, '/orders', ORDER)) && (await post(buyer, '/pay', '{}'))) buyer.kind.wins++;
}

/** Returns whether it was accepted. */
async function post({ kind, cookie, ticket }, path, body) {
  kind.requests++;
  const headers = { cookie, 'content-type': 'application/json', 'room-ticket': ticket };
  const response = await kind.pool.request({ method: 'POST', path, headers, body });
  await response.body.dump();
  return response.statusCode === 200;
}
