import type { IndexMarkRow, IndexMarkTable } from '../../shared-tables.js';
import type { Transactions } from '../pool.js';
import type { Session } from '../session.js';

type MarkSession = Session<{ index_marks: { worker: string; seq: number; nonce: string; written_at: number } }>;

export class SqlIndexMarkTable implements IndexMarkTable {
  readonly #transactions: Transactions;

  constructor(transactions: Transactions) {
    this.#transactions = transactions;
  }

  async read(): Promise<IndexMarkRow[]> {
    const rows = await this.#transactions.run(({ db }: MarkSession) =>
      db.selectFrom('index_marks').selectAll().execute(),
    );
    return rows.map(({ worker, seq, nonce, written_at }) => ({
      worker,
      mark: { seq: Number(seq), nonce, at: Number(written_at) },
    }));
  }

  save({ worker, mark: { seq, nonce, at } }: IndexMarkRow): Promise<void> {
    return this.#transactions.run((session: MarkSession) =>
      session.upsert('index_marks', ['worker'], [{ worker, seq, nonce, written_at: at }]),
    );
  }

  async remove({ worker, mark }: IndexMarkRow): Promise<void> {
    await this.#transactions.run(({ db }: MarkSession) =>
      db.deleteFrom('index_marks').where('worker', '=', worker).where('nonce', '=', mark.nonce).execute(),
    );
  }
}
