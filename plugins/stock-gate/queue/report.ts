import { causeOf, count, isOrderId, type Reply, reply, z } from 'sluice-gateway/sdk';
import { MAX_ANSWER_BYTES } from './payload-codec.js';

// What a broker's consumer says of an order. Other members are ignored, so it may send the order back with them.

const STATUSES = { success: 200, failure: 409 };

const EXPECTED_ID = 'expected the "id" of the order\'s message';
const EXPECTED_ORDER = "expected the shop's id for the order: up to 128 ASCII characters, without spaces";

/** Most languages write an absent member as null. */
const optional = <T extends z.ZodType>(schema: T) => schema.nullish().transform((value) => value ?? undefined);

const result = z.preprocess(
  (word) => (typeof word === 'string' ? word.trim().toLowerCase() : word),
  z.enum(['success', 'failure'], 'expected "success" or "failure"'),
);

const order = z.union([z.string(), z.int().transform(String)], EXPECTED_ORDER).refine(isOrderId, EXPECTED_ORDER);

const answer = z
  .object({
    status: optional(z.coerce.number('expected a number').pipe(count(200, 599))),
    headers: optional(z.record(z.string(), z.string('expected text'))),
    body: optional(z.string('expected text')),
    json: optional(z.unknown()),
  })
  .refine(({ body, json }) => body === undefined || json === undefined, 'expected "body" or "json", and not both');

export const reportedId = z.object({ id: z.string(EXPECTED_ID).regex(/^[\w-]{1,255}\.\w{1,64}$/, EXPECTED_ID) });

const facts = reportedId.extend({
  result,
  // Go writes an absent text as an empty one.
  order: z.preprocess((id) => (id === '' ? undefined : id), optional(order)),
});

const failure = z.looseObject({ result: result.pipe(z.literal('failure')) });

/** A failure placed no order, so whatever stands in its `order` must not keep its units from being freed. */
const withoutUnusedOrder = (input: unknown) =>
  failure.safeParse(input).success ? { ...(input as object), order: undefined } : input;

/** A report without its answer. This is all that the ledger needs. */
export const verdict = z.preprocess(withoutUnusedOrder, facts);

const withAnswer = z.preprocess(withoutUnusedOrder, facts.extend({ answer: optional(answer) }));

export const report = withAnswer.transform(({ answer, ...rest }, context) => {
  try {
    return { ...rest, answer: answer && replyOf({ ...answer, status: answer.status ?? STATUSES[rest.result] }) };
  } catch (error) {
    context.addIssue({ code: 'custom', message: causeOf(error), path: ['answer'] });
    return z.NEVER;
  }
});

export type ParsedReport = z.output<typeof verdict> & { answer?: Reply | undefined };

/** Throws for a header that is invalid, or an answer that is too large. */
function replyOf(options: Parameters<typeof reply>[0]): Reply {
  const made = reply(options);
  const bytes = made.body.length + made.headers.lines.join('').length;
  if (bytes > MAX_ANSWER_BYTES) throw new RangeError(`expected at most ${MAX_ANSWER_BYTES / 1024}KB`);
  return made;
}
