import { html, nothing } from 'lit-html';
import { request } from '../api.js';
import type { Stock } from '../figures.js';
import { count, plural } from '../format.js';
import { hint, panel } from '../parts.js';
import { may } from '../state.js';

const MAX_STOCK = 1_000_000_000;

function consequence(total: number, { sold, held, in_doubt, available }: Stock): string {
  const taken = sold + held + in_doubt;
  const outcome =
    total < taken
      ? `That is less than the ${count(taken)} that are sold or reserved. They stay so, and nothing is left on sale.`
      : `With ${count(taken)} sold or reserved, that leaves ${plural(total - taken, 'unit')} on sale, in place of ${count(available)}.`;
  return total - taken > available ? `${outcome} If the shop does not have them, this oversells.` : outcome;
}

/** It names the stock that the question showed, so that it cannot undo a change that was made since. */
export function restock(name: string, stock: Stock | null): unknown {
  if (!stock || !may('operate')) return nothing;
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const total = (event.target as HTMLFormElement).querySelector('input')?.valueAsNumber ?? Number.NaN;
    request({
      ...{ method: 'POST', path: `v1/sales/${encodeURIComponent(name)}/restock` },
      body: { stock: total, if_stock: stock.stock },
      done: `The stock of ${name} is now ${count(total)}.`,
      ask: {
        title: `Change the stock of ${name} from ${count(stock.stock)} to ${count(total)}?`,
        ...{ detail: consequence(total, stock), yes: 'Set the stock', isRisky: total > stock.stock },
      },
    });
  };
  const form = html`
    <form class="toolbar" @submit=${submit}>
      <label for="stock">New total stock</label>
      <input id="stock" class="grows" type="number" min="0" max=${MAX_STOCK} step="1" autocomplete="off" required>
      <button type="submit">Restock</button>
    </form>
    ${hint(`The total includes what is sold. It is now ${count(stock.stock)}.`)}`;
  return panel('restock', 'Stock', form);
}
