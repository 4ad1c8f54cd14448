import {
  conditions,
  definePlugin,
  fieldName,
  type Headers,
  type Inbound,
  oneOrMore,
  Refusal,
  refusal,
  reply,
  rules,
  type Settling,
  type Watcher,
  z,
} from 'sluice-gateway/sdk';
import { Clerk, type Target } from './clerk.js';
import { signature, signatureChecker } from './signature.js';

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
    refund: when(),
    signature: signature.optional(),
    success: rules().optional(),
  })
  .refine(({ order, claim }) => !order !== !claim, 'expected either "order" or "claim"')
  .refine(({ confirm, release, refund }) => confirm ?? release ?? refund, 'expected "confirm", "release" or "refund"')
  .refine(
    ({ signature, success }) => signature ?? success,
    'expected "signature" for a webhook, or "success" for a callback that the shop checks',
  );

const BAD_SIGNATURE = refusal('blocked', { detail: 'The signature is missing, wrong or too old.' });
const NOTHING = reply({ json: { claims: [] } });

const SETTLINGS = ['confirm', 'release', 'refund'] as const;

export default definePlugin({
  name: 'settle',
  schema,
  create(options, host) {
    const idField = host.places(options.order ?? options.claim ?? []);
    const cases = SETTLINGS.flatMap((how) => (options[how] ? [{ how, applies: host.where(options[how]) }] : []));
    const check = options.signature && signatureChecker(options.signature, host);
    const judge = options.success && host.judge({ success: options.success });
    const clerk = new Clerk(host);

    /** The request passes, and counts only if the shop accepts it. */
    function watch(request: Inbound, target: Target, how: Settling): Watcher | undefined {
      if (!judge) return undefined;
      judge.prepare(request.outgoing);
      let head: Headers | undefined;
      return {
        keepBody: judge.keepBody,
        onHead(_status, headers) {
          head = headers;
        },
        async onEnd(outcome) {
          if ((await judge.rule(request, outcome, head)).result === 'success') await clerk.settle(target, how, true);
        },
      };
    }

    return {
      guards: true,
      stock: { confirms: options.confirm !== undefined },
      stop: () => clerk.stop(),
      onRequest(request) {
        const signed = check?.(request) ?? 'valid';
        if (signed === 'wrong') return BAD_SIGNATURE;
        const id = idField.read(request)?.trim();
        // A shop tries a new webhook with a ping that is not signed.
        if (signed === 'absent' && id !== undefined) return BAD_SIGNATURE;
        const how = cases.find(({ applies }) => applies(request))?.how;
        if (id === undefined || !how) return judge ? undefined : NOTHING;
        const target = options.order ? { order: id } : { claim: id };
        if (judge) return watch(request, target, how);
        return clerk
          .settle(target, how, false)
          .then((claims) => (claims instanceof Refusal ? claims : reply({ json: { claims } })));
      },
    };
  },
});
