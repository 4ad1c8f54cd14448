// The rows of the simulated database. Each function is one whole transaction of the interface in
// src/ledger/record/database/, with the same name and arguments.
import { supersedes } from '../../dist/src/ledger/catalogue/entry.js';
import { isTaken } from '../../dist/src/ledger/model/records.js';
import { blankRow } from '../../dist/src/ledger/record/database/tables.js';

const newSale = (name) => ({
  row: blankRow(name),
  ...{ changes: new Map(), claims: new Map(), requests: new Map(), news: new Map(), adjustments: new Map() },
});

/** What a sale's rows come to after a `SaleWrite`. It leaves `before` as it is, for readers to see until the commit. */
export function afterWrite(before, write) {
  const { row = before.row, changes = [], claims = [], requests = {}, news = [], adjustments = [] } = write;
  const merged = (table, items, key) => new Map([...before[table], ...items.map((item) => [item[key], item])]);
  const sale = {
    row,
    changes: merged('changes', changes, 'seq'),
    claims: merged('claims', claims, 'id'),
    requests: new Map([...Object.entries(requests), ...before.requests]),
    news: merged('news', news, 'order'),
    adjustments: merged('adjustments', adjustments, 'key'),
  };
  if (sale.changes.size < before.changes.size + changes.length) return undefined;
  for (const { id, place, state } of claims) if (place !== undefined && state !== 'queued') sale.requests.delete(id);
  for (const { order, expires_at } of sale.news.values()) if (expires_at <= write.forgetNewsTo) sale.news.delete(order);
  return sale;
}

const inOrder = (map) => [...map.keys()].sort().map((key) => map.get(key));

export class Tables {
  /** By name. */
  sales = new Map();
  #pending = new Map();
  #owners = new Map();
  #entries = new Map();
  #opened = new Set();
  #indexMarks = new Map();
  #cursors = new Map();

  sale(name) {
    return this.sales.get(name) ?? newSale(name);
  }

  reads = {
    sales: {
      readRows: (names = [...this.sales.keys()].sort()) => names.map((name) => this.sale(name).row),
      hasChanges: (name, marks) => marks.map(({ seq, nonce }) => this.sale(name).changes.get(seq)?.nonce === nonce),
      readChanges: (name, { after, before, limit }) =>
        [...this.sale(name).changes.values()]
          .filter(({ seq, type }) => seq > after && seq < before && type !== 'imported')
          .sort((a, b) => a.seq - b.seq)
          .slice(0, limit),
      readCursor: (name, sink) => this.#cursors.get(`${name} ${sink}`) ?? 0,
      readContents: (name) => {
        const { claims, requests, news, adjustments } = this.sale(name);
        return {
          ...{ claims: inOrder(claims), requests: Object.fromEntries(requests), news: inOrder(news) },
          adjustments: [...adjustments.values()].sort((a, b) => a.seq - b.seq),
        };
      },
      unitsOf: (buyer) => {
        const units = new Map();
        for (const [name, { row, claims }] of this.sales) {
          const own = [...claims.values()].filter((claim) => claim.buyer === buyer && isTaken(claim.state));
          if (own.length > 0 && !row.terms.archived)
            units.set(
              name,
              own.reduce((sum, one) => sum + one.quantity, 0),
            );
        }
        return units;
      },
    },
    pending: {
      read: ({ ids, kinds, sale, owner, after = '', limit }) => {
        const matches = ({ row, ownerId }) =>
          row.id > after &&
          (ids?.includes(row.id) ?? true) &&
          (kinds?.includes(row.kind) ?? true) &&
          (sale ?? row.sale) === row.sale &&
          (owner ?? ownerId) === ownerId;
        return inOrder(this.#pending)
          .filter(matches)
          .slice(0, limit)
          .map(({ row }) => row);
      },
      readOwners: () => inOrder(this.#owners),
    },
    catalogue: { read: () => ({ entries: inOrder(this.#entries), opened: [...this.#opened].sort() }) },
    indexMarks: { read: () => inOrder(this.#indexMarks) },
  };

  writes = {
    sales: {
      saveCursors: (cursors) => {
        for (const { sale, sink, seq } of cursors) this.#cursors.set(`${sale} ${sink}`, seq);
      },
    },
    pending: {
      write: ({ owner, add, adopt, remove }) => {
        this.#owners.set(owner.id, owner);
        for (const row of add) if (!this.#pending.has(row.id)) this.#pending.set(row.id, { row, ownerId: owner.id });
        for (const id of adopt) if (this.#pending.has(id)) this.#pending.get(id).ownerId = owner.id;
        for (const id of remove) this.#pending.delete(id);
      },
      removeOwner: ({ id, beat }) => {
        if (this.#owners.get(id)?.beat === beat) this.#owners.delete(id);
      },
    },
    catalogue: {
      add: ({ entries, opened }) => {
        for (const entry of entries)
          if (supersedes(entry, this.#entries.get(entry.name))) this.#entries.set(entry.name, entry);
        for (const name of opened) this.#opened.add(name);
      },
    },
    indexMarks: {
      save: (row) => void this.#indexMarks.set(row.worker, row),
      remove: ({ worker, mark }) => {
        if (this.#indexMarks.get(worker)?.mark.nonce === mark.nonce) this.#indexMarks.delete(worker);
      },
    },
  };
}
