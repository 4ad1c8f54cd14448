import { Agent, request } from 'undici';
import { parseJson, z } from '../../sdk/index.js';
import { describeFailure, RehearsalError } from './error.js';

const ANSWER_TIMEOUT_MS = 10_000;
const MAX_ANSWER_BYTES = 2 ** 25;

const units = z.number();
const sale = z.object({
  ...{ name: z.string(), state: z.string(), starts_at: z.string().nullable(), removed: z.boolean().optional() },
  ...{ total: units, available: units, held: units, in_doubt: units, sold: units },
});
const claim = z.object({ id: z.string(), quantity: units, state: z.string() });
const page = z.object({ claims: z.array(claim), next: z.string().nullable() });

export type ListedSale = z.output<typeof sale>;
export type ListedClaim = z.output<typeof claim>;

/** One GET, outside the crowd. Redirects are not followed. */
export async function get(url: string, headers: Record<string, string>) {
  const dispatcher = new Agent({ maxResponseSize: MAX_ANSWER_BYTES });
  try {
    const answer = await request(url, { headers, dispatcher, signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) });
    return { status: answer.statusCode, reason: answer.headers['sluice-reason'], text: await answer.body.text() };
  } catch (error) {
    throw new RehearsalError(`no answer from ${url}: ${describeFailure(error)}`);
  } finally {
    await dispatcher.destroy();
  }
}

/** A gateway's admin port, which a rehearsal only reads. */
export class AdminPort {
  readonly #origin: string;
  readonly #headers: Record<string, string>;

  constructor(origin: string, token: string | undefined) {
    this.#origin = origin;
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
  }

  sales(): Promise<ListedSale[]> {
    return this.#json('/v1/sales', z.array(sale));
  }

  sale(name: string): Promise<ListedSale> {
    return this.#json(`/v1/sales/${name}`, sale);
  }

  /** Undefined if the gateway has no such sale. */
  async findSale(name: string): Promise<ListedSale | undefined> {
    const { status, text } = await get(
      `${this.#origin}/v1/sales/${encodeURIComponent(name)}?removed=any`,
      this.#headers,
    );
    return status === 200 ? sale.safeParse(parseJson(text)).data : undefined;
  }

  async claims(name: string): Promise<Map<string, ListedClaim>> {
    const all = new Map<string, ListedClaim>();
    for (let after = ''; ; ) {
      const { claims, next } = await this.#json(`/v1/sales/${name}/claims?limit=1000${after}`, page);
      for (const one of claims) all.set(one.id, one);
      if (next === null) return all;
      after = `&after=${encodeURIComponent(next)}`;
    }
  }

  metrics(): Promise<string> {
    return this.#text('/metrics');
  }

  async #json<T>(path: string, schema: z.ZodType<T>): Promise<T> {
    const { data } = schema.safeParse(parseJson(await this.#text(path)));
    if (data === undefined) throw new RehearsalError(`${this.#origin} is not the admin port of a gateway`);
    return data;
  }

  async #text(path: string): Promise<string> {
    const { status, text } = await get(this.#origin + path, this.#headers);
    if (status === 401 || status === 429)
      throw new RehearsalError(`${this.#origin} needs its admin token: set SLUICE_ADMIN_TOKEN`);
    if (status !== 200) throw new RehearsalError(`${this.#origin}${path} answered ${status}`);
    return text;
  }
}
