import { type Claim, counterOf, type SaleRecord, type Snapshot } from './records.js';

export interface Audit {
  claims: number;
  /** Units by the store's counters, and by adding up the claims. */
  units: { state: string; counter: number; recount: number }[];
  ok: boolean;
}

/** What an audit needs to know of a claim. */
export type ClaimUnits = Pick<Claim, 'state' | 'quantity'>;

/** Adds up claims one at a time. */
export class Recount {
  readonly units = { held: 0, in_doubt: 0, sold: 0 };
  #claims = 0;

  /** With a `sign` of -1, takes back a claim that was added. */
  add({ state, quantity }: ClaimUnits, sign: 1 | -1 = 1): void {
    const counter = counterOf(state);
    if (counter) this.units[counter] += sign * quantity;
    this.#claims += sign;
  }

  against(sale: SaleRecord): Audit {
    const states = ['held', 'in_doubt', 'sold'] as const;
    const units = states.map((state) => ({ state, counter: sale[state], recount: this.units[state] }));
    return { claims: this.#claims, units, ok: units.every(({ counter, recount }) => counter === recount) };
  }
}

/** The units that these claims have, by counter. */
export function unitsIn(claims: Iterable<ClaimUnits>): Recount['units'] {
  const recount = new Recount();
  for (const claim of claims) recount.add(claim);
  return recount.units;
}

export function audit({ status, claims }: Snapshot): Audit {
  const recount = new Recount();
  for (const claim of claims) recount.add(claim);
  return recount.against(status);
}
