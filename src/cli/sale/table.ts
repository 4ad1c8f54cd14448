import type { SaleSummary } from '../../ledger/model/summary.js';

type ShownSale = Omit<SaleSummary, 'state'> & { state: string };

/** Beyond this many sales in one state, one note covers them all. */
const MAX_NOTES = 5;

/** Columns under their headings, with numbers to the right. */
export function table<Row>(rows: readonly Row[], columns: readonly (keyof Row & string)[]): string {
  const cells = columns.map((column) => {
    const texts = [column.toUpperCase(), ...rows.map((row) => String(row[column]))];
    const width = texts.reduce((widest, text) => Math.max(widest, text.length), 0);
    return texts.map((text) => (typeof rows[0]?.[column] === 'number' ? text.padStart(width) : text.padEnd(width)));
  });
  const line = (index: number) => cells.map((column) => column[index]).join('  ');
  return Array.from({ length: rows.length + 1 }, (_, index) => line(index).trimEnd()).join('\n');
}

/** For the states whose figures could mislead. */
function notesOn(sales: readonly ShownSale[]): string[] {
  const namesIn = (wanted: string) => sales.filter(({ state }) => state === wanted).map(({ name }) => name);
  const [frozen, unknown] = [namesIn('frozen'), namesIn('unknown')];
  const saidByShop = sales.filter(({ state, shop_sold_out }) => state === 'sold_out' && shop_sold_out);
  return [
    ...(frozen.length > MAX_NOTES
      ? [
          `The figures of ${frozen.length} frozen sales may be incomplete until they recover, or you run: sluice sale recover --all`,
        ]
      : frozen.map(
          (name) => `${name}'s figures may be incomplete until it recovers, or you run: sluice sale recover ${name}`,
        )),
    ...(unknown.length > MAX_NOTES ? [`${unknown.length} of the sales`] : unknown).map(
      (name) => `No gateway has opened ${name} in this config's ledger yet.`,
    ),
    ...(saidByShop.length > MAX_NOTES
      ? [`${saidByShop.length} sales are sold_out because the shop said so; a restock makes each sell again.`]
      : saidByShop.map(
          ({ name, stock }) =>
            `${name} is sold_out because the shop said so; to sell again, run: sluice sale restock ${name} ${stock}`,
        )),
  ];
}

export const salesTable = (sales: readonly ShownSale[]): string =>
  [table(sales, ['name', 'state', 'total', 'available', 'held', 'in_doubt', 'sold']), ...notesOn(sales)].join('\n');
