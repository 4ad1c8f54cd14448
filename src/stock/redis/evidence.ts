import { claimsIn, type Entry, journalFiles, readJournal } from '../journal.js';
import { type Claim, type ClaimState, compareMarks, counterOf, type Mark, StockError, type Terms } from '../model.js';
import { readSpool } from '../spool.js';

const CLAIMS_PER_PART = 1000;
const REQUESTS_PER_PART = 50;

/** Money has moved in these states, and a claim never leaves them for a lower one. */
const FINALITY: Partial<Record<ClaimState, number>> = { refund_due: 1, sold: 2, refunded: 3 };

function caution({ state, attempt }: Claim): number {
  if (state === 'in_doubt') return 4;
  if (counterOf(state) === 'held') return attempt ? 3 : 2;
  return state === 'expired' ? 1 : 0;
}

/**
 * Above zero if `a` is the version to keep. After a rollback a claim can have two histories, and then the one that
 * keeps its units wins. A hold that wins over its own expiry simply expires again.
 */
const compareClaims = (a: Claim, b: Claim) =>
  (FINALITY[a.state] ?? 0) - (FINALITY[b.state] ?? 0) || a.rev - b.rev || caution(a) - caution(b);

export type Part = Pick<Entry, 'mark' | 'terms' | 'gateways' | 'claims' | 'requests'>;

/** All that journals and a damaged store say about a sale, merged. The order of the sources does not matter. */
export class Evidence {
  readonly claims = new Map<string, Claim>();
  /** Sealed, by claim. */
  readonly requests: Record<string, string> = {};
  /** The gateways that took part, and where they listened. */
  readonly gateways: Record<string, string> = {};
  /** Those whose journals are in here. */
  readonly heard = new Set<string>();
  latest: Mark = { generation: 0, seq: 0, nonce: '0' };
  #terms: { terms: Terms; mark: Mark } | undefined;

  get terms(): Terms | undefined {
    return this.#terms?.terms;
  }

  get missing(): string[] {
    return Object.keys(this.gateways).filter((name) => !this.heard.has(name));
  }

  add({ mark, terms, gateways, claims = [], requests }: Part): void {
    Object.assign(this.requests, requests);
    if (compareMarks(mark, this.latest) > 0) this.latest = mark;
    if (terms) {
      const since = { ...mark, seq: terms.terms_seq };
      if (!this.#terms || compareMarks(since, this.#terms.mark) > 0) this.#terms = { terms, mark: since };
    }
    Object.assign(this.gateways, gateways);
    for (const claim of claims) {
      const known = this.claims.get(claim.id);
      if (!known || compareClaims(claim, known) > 0) this.claims.set(claim.id, claim);
    }
  }

  async addJournal(folder: string, sale: string): Promise<void> {
    for (const file of journalFiles(folder)) {
      await readJournal(file, (entry, header) => {
        if (header.sale !== sale) throw new StockError(`${file} is a journal of ${header.sale}, not of ${sale}`);
        this.heard.add(header.gateway);
        this.add({ ...entry, claims: claimsIn(entry) });
      });
    }
    await readSpool(folder, (id, request) => {
      this.requests[id] = request;
    });
  }

  /** The same evidence in pieces of a bounded size, less `heard`. */
  parts(): Part[] {
    const parts: Part[] = [{ mark: this.latest, gateways: this.gateways }];
    if (this.#terms) parts.push(this.#terms);
    const claims = [...this.claims.values()];
    for (let from = 0; from < claims.length; from += CLAIMS_PER_PART) {
      parts.push({ mark: this.latest, claims: claims.slice(from, from + CLAIMS_PER_PART) });
    }
    const requests = Object.entries(this.requests);
    for (let from = 0; from < requests.length; from += REQUESTS_PER_PART) {
      parts.push({ mark: this.latest, requests: Object.fromEntries(requests.slice(from, from + REQUESTS_PER_PART)) });
    }
    return parts;
  }
}
