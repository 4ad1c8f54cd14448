import {
  type AnswerClassifier,
  type Callback,
  conditions,
  definePlugin,
  fieldName,
  type Headers,
  type Inbound,
  oneOrMore,
  Refusal,
  Reply,
  refusal,
  reply,
  rules,
  type Settled,
  type SettlementOptions,
  type ShopResult,
  throttleLog,
  type Verdict,
  z,
} from 'sluice-gateway/sdk';
import { refundLinesReader } from './refund-lines.js';
import { schemeOf, signature } from './signature/index.js';
import { BAD_SIGNATURE } from './signature/scheme.js';
import { readTime } from './time.js';

const ACTIONS = ['confirm', 'release', 'cancel', 'refund'] as const;

/** Anyone can send a callback, so any answer but a success counts as a rejection, unless the shop itself failed. */
const ANY_OTHER_ANSWER = rules().parse({ status: ['2xx', '3xx', '4xx'] });

const when = () =>
  z
    .union([z.literal('always').transform(() => ({})), conditions()], 'expected "always", or fields with their values')
    .optional();

const schema = z
  .strictObject({
    order: oneOrMore(fieldName()).optional(),
    claim: oneOrMore(fieldName()).optional(),
    confirm: when(),
    release: when(),
    cancel: when(),
    refund: when(),
    quantity: fieldName().optional(),
    sku: fieldName().optional(),
    key: fieldName().optional(),
    at: oneOrMore(fieldName()).optional(),
    signature: signature.optional(),
    success: rules().optional(),
    failure: rules().optional(),
  })
  .refine(({ order, claim }) => !order !== !claim, 'expected either "order" or "claim"')
  .refine((options) => ACTIONS.some((how) => options[how]), 'expected "confirm", "release", "cancel" or "refund"')
  .refine(({ refund, quantity }) => refund ?? !quantity, 'expected "refund" beside "quantity"')
  .refine(({ quantity, sku, key }) => quantity ?? !(sku ?? key), 'expected "quantity" beside "sku" or "key"')
  .refine(({ success, failure }) => success ?? !failure, 'expected "success" beside "failure"')
  .refine(
    ({ signature, success }) => signature ?? success,
    'expected "signature" for a webhook, or "success" for a callback that the shop checks',
  );

const BAD_REFUND = refusal('bad_request', { detail: 'The refund needs a whole quantity, and its SKU.' });

/** What a report says of an order, or of one product in a partial refund. */
type ReportLine = Pick<Callback, 'target' | 'how'> & SettlementOptions;

export default definePlugin({
  name: 'settle',
  schema,
  create(options, host) {
    const idField = host.fields.places(options.order ?? options.claim ?? []);
    const cases = ACTIONS.flatMap((how) => (options[how] ? [{ how, applies: host.fields.where(options[how]) }] : []));
    const scheme = options.signature && schemeOf(options.signature, host, idField);
    const timeField = options.at && host.fields.places(options.at);
    const { quantity, sku, key } = options;
    const readLines = quantity ? refundLinesReader({ quantity, sku, key }, host) : undefined;
    const classifier =
      options.success &&
      host.shop.classifier({ success: options.success, failure: options.failure ?? ANY_OTHER_ANSWER });
    const { ledger, metrics, route } = host;
    // Otherwise a client could break off a callback half way, and leave a unit in doubt.
    if (classifier && options.confirm) host.fields.collectBody();
    const help = 'Reports whose time was missing or unreadable, and which counted by their arrival.';
    const untimed = timeField && metrics.counter('sluice_settle_untimed_total', help, { route });
    const skippedHelp = 'Lines of refunds whose quantity or SKU could not be read, and which freed no unit.';
    const skipped = readLines && metrics.counter('sluice_settle_unreadable_total', skippedHelp, { route });
    // A wrong secret or field loses every payment, and only the sender would see it.
    const logRefused = throttleLog((facts) => host.log.warn(facts, 'a webhook was refused for its signature'));
    const logUnnamed = throttleLog((facts) => host.log.info(facts, 'a webhook meets a condition, but names no order'));

    function timeOf(request: Inbound): number | undefined {
      const at = readTime(timeField?.read(request));
      if (at === undefined) untimed?.add(1);
      return at;
    }

    /** Several lines of a refund may be for one claim. */
    function counted(lines: Settled[][]): Settled[] {
      const claims = [...new Map(lines.flat().map((claim) => [claim.id, claim])).values()];
      const help = 'Claims that a settle step was told of, by their state afterwards.';
      for (const { state } of claims) metrics.counter('sluice_settled_total', help, { route, state }).add(1);
      return claims;
    }

    /** Forwards the callback, and settles its claims only if the shop accepts it. */
    async function forward(request: Inbound, lines: ReportLine[], classifier: AnswerClassifier): Promise<Verdict> {
      const { timeout } = host.shop.upstream;
      const span = request.trace?.ledger('expect');
      const expected = await Promise.all(lines.map((line) => ledger.expect({ ...line, timeout })));
      const settleAll = (result: ShopResult) =>
        Promise.all(expected.map((pending) => (pending instanceof Refusal ? [] : pending.settle(result))));
      const refused = expected.find((pending) => pending instanceof Refusal);
      span?.end(refused ?? {});
      if (refused) return settleAll({ result: 'failure' }).then(() => refused);
      classifier.prepare(request.outgoing);
      let head: Headers | undefined;
      return {
        keepBody: classifier.keepBody,
        onHead(_status, headers) {
          head = headers;
        },
        async onEnd(outcome) {
          const shopResult = await classifier.rule(request, outcome, head);
          const span = request.trace?.ledger('settle');
          const claims = counted(await settleAll(shopResult));
          span?.end({ claims: claims.map(({ id }) => id) });
        },
      };
    }

    /** Settles a webhook's claims, and answers its sender. */
    async function answer(request: Inbound, lines: ReportLine[]): Promise<Reply> {
      const span = request.trace?.ledger('settle');
      const results = await Promise.all(lines.map(({ target, how, ...line }) => ledger.settle(target, how, line)));
      const refused = results.find((result) => result instanceof Refusal);
      const claims = refused ? [] : counted(results as Settled[][]);
      span?.end(refused ?? { claims: claims.map(({ id }) => id) });
      return refused ?? scheme?.accepted ?? reply({ json: { claims } });
    }

    /** `unreadable` counts the lines of a partial refund that are left out. */
    function read(report: Inbound): { lines: ReportLine[]; unreadable: number } | undefined {
      const id = idField.read(report)?.trim();
      const how = cases.find(({ applies }) => applies(report))?.how;
      if (scheme && how && id === undefined) logUnnamed({ route, condition: how });
      if (id === undefined || !how) return undefined;
      const target = options.order ? { order: id } : { claim: id };
      const at = timeOf(report);
      const { lines, unreadable } =
        how === 'refund' && readLines ? readLines(report, at) : { lines: [{ at }], unreadable: 0 };
      if (unreadable) skipped?.add(unreadable);
      return { lines: lines.map((line) => ({ target, how, ...line })), unreadable };
    }

    return {
      stock: { guards: true, confirms: options.confirm !== undefined },
      onRequest(request) {
        const opened = scheme?.open(request) ?? [request];
        if (opened === BAD_SIGNATURE) logRefused({ route });
        if (opened instanceof Reply) return opened;
        const reports = opened.flatMap((report) => read(report) ?? []);
        const lines = reports.flatMap((report) => report.lines);
        if (classifier) return reports.length > 0 ? forward(request, lines, classifier) : undefined;
        return lines.length === 0 && reports.some(({ unreadable }) => unreadable) ? BAD_REFUND : answer(request, lines);
      },
    };
  },
});
