// One side of fairness-scalper.js: the people, or the scalper's identities.
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { solve } from '../test/support/challenge.js';
import { ROOM } from '../test/support/room.js';
import { inParallel } from '../test/support/wait.js';
import { Poller } from './poller.js';

const CONNECTIONS = 25;

/** Milliseconds after which a buyer stops waiting for their turn. */
const LONGEST_WAIT = 180_000;

export class Side {
  wins = 0;
  /** Spent on challenges. */
  hashes = 0;
  #buyers;
  #habits;
  #pool;
  #poller;

  /** `hesitation` is the most milliseconds that a buyer takes to order, and `hashes` what all may spend together. */
  constructor(url, identities, habits) {
    this.#buyers = identities.map(({ session, address }) => ({
      headers: { cookie: `sid=${session}`, 'x-forwarded-for': address },
    }));
    this.#habits = habits;
    this.#pool = new Pool(url, { connections: CONNECTIONS });
    this.#poller = new Poller(url, CONNECTIONS);
  }

  close() {
    this.#poller.close();
    return this.#pool.destroy();
  }

  /** Gets each identity a place, if it can. Addresses take turns, which is the cheapest order under a challenge. */
  join() {
    return inParallel(this.#buyers.length, 2 * CONNECTIONS, async (index) => {
      const buyer = this.#buyers[index];
      const { challenge } = await this.#poll(buyer);
      if (challenge && (await this.#clear(buyer, challenge))) await this.#poll(buyer);
    });
  }

  /** Each buyer who has a place polls when told, and orders once they are let in. */
  buy() {
    const giveUpAt = Date.now() + LONGEST_WAIT;
    const inLine = this.#buyers.filter(({ status }) => status.ticket);
    return Promise.all(
      inLine.map(async (buyer) => {
        await sleep(2000 * Math.random());
        while (!['admitted', 'sold_out'].includes((await this.#poll(buyer)).state) && Date.now() < giveUpAt)
          await sleep(1000 * (buyer.status.poll_after ?? 2));
        if (buyer.status.state === 'admitted') await this.#order(buyer);
      }),
    );
  }

  async #poll(buyer, path = ROOM, more = {}) {
    const lines = Object.entries({ ...buyer.headers, ...more }).map(([name, value]) => `${name}: ${value}\r\n`);
    buyer.status = await this.#poller.post(path, lines.join(''));
    if (buyer.status.ticket) buyer.headers['room-ticket'] = buyer.status.ticket;
    return buyer.status;
  }

  /** A challenge is begun only if the hashes that are left are enough for it at worst. */
  async #clear(buyer, path) {
    const challenge = await this.#poll(buyer, path);
    if (this.hashes + challenge.work > this.#habits.hashes) return false;
    const counter = solve(challenge);
    this.hashes += counter + 1;
    const { clearance } = await this.#poll(buyer, path, {
      'challenge-id': challenge.id,
      'challenge-solution': counter,
    });
    if (!clearance) throw new Error(`a solution was refused: ${JSON.stringify(buyer.status)}`);
    buyer.headers['challenge-clearance'] = clearance;
    return true;
  }

  async #order(buyer) {
    await sleep(this.#habits.hesitation * Math.random());
    const headers = { ...buyer.headers, 'content-type': 'application/json' };
    const response = await this.#pool.request({ method: 'POST', path: '/orders', headers, body: '{"sku":"42"}' });
    await response.body.dump();
    if (response.statusCode === 200) this.wins++;
  }
}
