import {
  type AnswerClassifier,
  askForReadable,
  type Condition,
  type Headers,
  isOrderId,
  jsonAt,
  MAX_READ_BYTES,
  type Outcome,
  parseJson,
  type ReadonlyHeaders,
  type Rule,
  type Rules,
  type ShopResult,
  textOf,
} from '../../sdk/index.js';
import type { Needs } from '../compile.js';
import { operationOf } from '../graphql.js';
import { Request } from '../request.js';
import { separateAnswers } from './unalias.js';

const SUCCESS: ShopResult = { result: 'success' };
const FAILURE: ShopResult = { result: 'failure' };
const SOLD_OUT: ShopResult = { result: 'failure', soldOut: true };
const UNKNOWN: ShopResult = { result: 'unknown' };

/** The statuses that a rule applies to if it names none. */
const STATUSES = { success: [[200, 399]], failure: [[200, 499]] } as const;

interface ShopAnswer {
  status: number;
  headers: ReadonlyHeaders;
  /** Each is undefined if the body cannot be read that way. */
  text?: string;
  json?: unknown;
  /** The GraphQL client chose the members, so a missing one proves nothing. */
  partial?: boolean;
}

/** `unknown` means that the rule needs a body that could not be read. */
type RuleMatch = { order?: string } | 'no' | 'unknown';

const readsBody = ({ json, body, order }: Rule) => (json ?? body ?? order) !== undefined;

function meets(
  values: unknown[],
  { equals, present, pattern }: Condition,
): { groups?: { order?: string } } | undefined {
  if (present !== undefined) return values.length > 0 === present ? {} : undefined;
  const texts = values.map((value) => (typeof value === 'object' ? JSON.stringify(value) : String(value)));
  if (pattern) return texts.map((text) => pattern.exec(text)).find(Boolean) ?? undefined;
  return texts.some((text) => equals?.includes(text)) ? {} : undefined;
}

function match(
  rule: Rule,
  kind: keyof typeof STATUSES,
  { status, headers, text, json, partial }: ShopAnswer,
): RuleMatch {
  if (!(rule.status ?? STATUSES[kind]).some(([min, max]) => status >= min && status <= max)) return 'no';
  const met = Object.entries(rule.header ?? {}).map(([name, wanted]) => meets(headers.all(name.toLowerCase()), wanted));
  if (met.includes(undefined)) return 'no';
  if ((rule.body && text === undefined) || (rule.json && json === undefined)) return 'unknown';
  if (rule.body) met.push(meets([text], { pattern: rule.body }));
  for (const [path, wanted] of Object.entries(rule.json ?? {})) {
    if (partial && kind === 'failure' && wanted.present === false) return 'unknown';
    met.push(meets(jsonAt(json, path), wanted));
  }
  if (met.includes(undefined)) return 'no';
  const found = rule.order ? jsonAt(json, rule.order)[0] : met.find((one) => one?.groups?.order)?.groups?.order;
  return { order: /^(?:string|number)$/.test(typeof found) && isOrderId(`${found}`) ? `${found}` : undefined };
}

/** Applies `success:`, `failure:` and `sold_out:`. Where several match, success wins, since a failure frees the units. */
export class RuleClassifier implements AnswerClassifier {
  readonly keepBody: number;
  readonly names: boolean;
  readonly #success: readonly Rule[] | undefined;
  readonly #failure: readonly Rule[];
  readonly #soldOut: readonly Rule[];
  readonly #needs: Needs;
  /** The result for each status so far, if no rule looks at anything else. */
  readonly #byStatus: Map<number, ShopResult> | undefined;

  /** `needs` are the route's, and say whether it speaks GraphQL. */
  constructor({ success, failure = [{ status: [[400, 499]] }], sold_out = [] }: Rules, needs: Needs) {
    this.#success = success;
    this.#failure = [...failure, ...sold_out];
    this.#soldOut = sold_out;
    this.#needs = needs;
    const rules = [...(success ?? []), ...this.#failure];
    this.keepBody = rules.some(readsBody) ? MAX_READ_BYTES : 0;
    this.#byStatus = rules.some((rule) => rule.header ?? readsBody(rule)) ? undefined : new Map();
    this.names = (success ?? []).some(({ order, body, header = {}, json = {} }) => {
      const patterns = [body, ...[...Object.values(header), ...Object.values(json)].map(({ pattern }) => pattern)];
      return order !== undefined || patterns.some((pattern) => pattern?.source.includes('(?<order>'));
    });
  }

  prepare(outgoing: Headers): void {
    if (this.keepBody > 0) askForReadable(outgoing);
  }

  async rule(
    request: Parameters<AnswerClassifier['rule']>[0],
    outcome: Outcome,
    headers: ReadonlyHeaders | undefined,
  ): Promise<ShopResult> {
    const { delivery, status, body } = outcome;
    if (delivery === 'unsent') return FAILURE;
    if (status === undefined || !headers) return UNKNOWN;
    if (this.keepBody === 0) {
      const result = this.#byStatus?.get(status) ?? this.#decide([{ status, headers }]);
      this.#byStatus?.set(status, result);
      return result;
    }
    const text = await textOf(body, headers);
    try {
      return this.#decide(
        this.#separate(request, { status, headers, text, json: (text && parseJson(text)) || undefined }),
      );
    } catch {
      // Nested too deeply to be walked.
      return UNKNOWN;
    }
  }

  #separate(
    { method, target, headers, bytes }: Parameters<AnswerClassifier['rule']>[0],
    whole: ShopAnswer,
  ): ShopAnswer[] {
    if (!this.#needs.graphql) return [whole];
    const operation = operationOf(
      new Request(
        method,
        target,
        headers.filter(() => true),
        { ip: '', peer: '', network: '' },
        bytes,
      ),
    );
    if (!operation || whole.json === undefined) return [whole];
    return separateAnswers(operation, whole.json).map((json) => ({
      ...whole,
      json,
      text: JSON.stringify(json),
      partial: true,
    }));
  }

  /** A GraphQL request has failed only if each of its top-level fields has. */
  #decide(answers: ShopAnswer[]): ShopResult {
    const successes = answers.flatMap((answer) => this.#success?.map((rule) => match(rule, 'success', answer)) ?? []);
    const found = successes.filter((one) => typeof one === 'object');
    if (found.length > 0) return { result: 'success', order: found.find(({ order }) => order)?.order };
    if (successes.includes('unknown') || answers.length === 0) return UNKNOWN;
    const failures = answers.map((answer) => this.#failure.map((rule) => match(rule, 'failure', answer)));
    if (failures.every((matches) => matches.some((one) => typeof one === 'object'))) {
      const saysSoldOut = (answer: ShopAnswer) =>
        this.#soldOut.some((rule) => typeof match(rule, 'failure', answer) === 'object');
      return answers.every(saysSoldOut) ? SOLD_OUT : FAILURE;
    }
    if (this.#success || failures.flat().includes('unknown')) return UNKNOWN;
    return match({}, 'success', answers[0] as ShopAnswer) === 'no' ? UNKNOWN : SUCCESS;
  }
}
