import { counterOf, type Snapshot } from './model.js';

export interface Audit {
  claims: number;
  /** Units by the store's counters, and by adding up the claims. */
  units: { state: string; counter: number; recount: number }[];
  ok: boolean;
}

export function audit({ status, claims }: Snapshot): Audit {
  const recount = { held: 0, in_doubt: 0, sold: 0 };
  for (const { state, quantity } of claims) {
    const counter = counterOf(state);
    if (counter) recount[counter] += quantity;
  }
  const states = Object.keys(recount) as (keyof typeof recount)[];
  const units = states.map((state) => ({ state, counter: status[state], recount: recount[state] }));
  return { claims: claims.length, units, ok: units.every(({ counter, recount }) => counter === recount) };
}
