import { createHmac } from 'node:crypto';
import { z } from 'zod';
import type { Reservation, ShopResult } from './claims.js';
import type { Headers, ReadonlyHeaders } from './headers.js';
import type { Sale } from './ledger.js';
import { Refusal } from './reply.js';
import type { Inbound } from './request.js';
import type { AnswerClassifier } from './rules.js';
import type { Outcome, Watcher } from './watcher.js';

/** `sign:` in a plugin's options. */
export const signing = () =>
  z.strictObject({ secret: z.string().min(16, 'expected at least 16 characters') }).optional();

/** Tells the shop which claims a request has, and with `sign`, proves it. */
export function setClaimHeaders(headers: Headers, claims: readonly string[], sign?: { secret: string }): void {
  const all = [...headers.all('sluice-claim'), ...claims].join(', ');
  headers.set('Sluice-Claim', all);
  if (!sign) return;
  const time = Math.floor(Date.now() / 1000);
  headers.set(
    'Sluice-Signature',
    `t=${time},v1=${createHmac('sha256', sign.secret).update(`${time}.${all}`).digest('hex')}`,
  );
}

/** Gets something for each item, all or nothing. `take` may skip an item. */
export async function takeAll<Item, Taken>(
  items: Iterable<Item>,
  take: (item: Item) => Promise<Taken | Refusal | undefined>,
  giveBack: (taken: Taken) => Promise<void>,
): Promise<Taken[] | Refusal> {
  const all: Taken[] = [];
  for (const item of items) {
    const taken = await take(item);
    if (taken instanceof Refusal) {
      await Promise.all(all.map(giveBack));
      return taken;
    }
    if (taken) all.push(taken);
  }
  return all;
}

export interface ReservationOptions {
  readonly classifier: AnswerClassifier;
  readonly sign?: { secret: string };
  /** Run before and after the reservations are settled. `before` runs only if the shop answered, with its headers. */
  before?(headers: ReadonlyHeaders): Promise<unknown> | undefined;
  after?(shopResult: ShopResult, outcome: Outcome): Promise<unknown> | undefined;
}

/**
 * Gets a reservation for each item, all or nothing, and returns the watcher that settles them by the shop's answer.
 * `take` may skip an item; if it skips them all, the result is `undefined`.
 */
export async function reserveAll<Item>(
  request: Inbound,
  items: Iterable<Item>,
  take: (item: Item) => Promise<Reservation | Refusal | undefined>,
  { classifier, sign, before, after }: ReservationOptions,
): Promise<Watcher | Refusal | undefined> {
  const span = request.trace?.ledger('claim');
  const reservations = await takeAll(items, take, (reservation) => reservation.settle({ result: 'failure' }));
  span?.end(reservations instanceof Refusal ? reservations : { claims: reservations.flatMap(({ claims }) => claims) });
  if (reservations instanceof Refusal) return reservations;
  if (reservations.length === 0) return undefined;

  const claims: string[] = [];
  let sendBy = Infinity;
  for (const reservation of reservations) {
    claims.push(...reservation.claims);
    sendBy = Math.min(sendBy, reservation.sendBy ?? Infinity);
  }
  setClaimHeaders(request.outgoing, claims, sign);
  classifier.prepare(request.outgoing);
  let head: Headers | undefined;
  return {
    keepBody: classifier.keepBody,
    sendBy,
    onHead(_status, headers) {
      head = headers;
      headers.set('Sluice-Claim', request.outgoing.get('sluice-claim') as string);
    },
    async onEnd(outcome) {
      const shopResult = await classifier.rule(request, outcome, head);
      const preparing = head && before?.(head);
      if (preparing) await preparing;
      const span = request.trace?.ledger('settle');
      const settling = reservations.map((reservation) => reservation.settle(shopResult));
      await (settling.length === 1 ? settling[0] : Promise.all(settling));
      span?.end({ claims });
      const following = after?.(shopResult, outcome);
      if (following) await following;
    },
  };
}

/** Has a buyer's open claims follow the id that the shop has just given them, if it is another. */
export function followUser(
  sales: readonly Sale[],
  user: string,
  next: string | undefined,
): Promise<unknown> | undefined {
  return next === undefined || next === user ? undefined : Promise.all(sales.map((sale) => sale.move(user, next)));
}
