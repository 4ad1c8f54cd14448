import { createReadStream } from 'node:fs';
import { z } from 'zod';
import { causeOf, OperatorError } from '../../lib/errors.js';
import type { BallotDocument } from '../../sdk/draw.js';
import { parseJson } from '../../sdk/rules.js';

const MAX_DOCUMENT_BYTES = 256 * 2 ** 20;
const FETCH_TIMEOUT_MS = 120_000;

export const COMMITMENT = /^[\da-f]{64}$/i;

// A stranger wrote all of this, so nothing may hold a line end, which parts the draw's input, or a terminal's codes.
const name = z.string().regex(/^[\w-]{1,64}$/, 'expected a name');
const time = z.iso.datetime({ offset: true });

const schema = z.object({
  format: z.literal(1, 'expected 1; a later format needs a later Sluice'),
  sale: name,
  opens_at: time,
  closes_at: time,
  commitment: z.string().regex(COMMITMENT, 'expected 64 hexadecimal digits'),
  seed: z
    .string()
    .regex(/^[\w-]{1,256}$/, 'expected a seed')
    .optional(),
  entries: z.record(name, z.array(z.string().regex(/^[\w-]{0,64}$/, "expected an entry's id"))).optional(),
});

async function open(source: string): Promise<AsyncIterable<Uint8Array>> {
  if (!/^https?:\/\//i.test(source)) return createReadStream(source);
  const url = new URL(source);
  // A request for the room's own address would enter the ballot.
  url.pathname = url.pathname.replace(/(?<=\/\.sluice\/room\/[^/]+)\/?$/, '/ballot');
  const { ok, status, body } = await fetch(url, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
  if (!ok || !body) throw new Error(`it answers ${status}`);
  return body;
}

async function textOf(source: string): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of await open(source)) {
    size += chunk.length;
    if (size > MAX_DOCUMENT_BYTES) throw new Error('it is larger than 256MB');
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}

/** Reads what a ballot has published, from a file or an http or https address. */
export async function readBallotDocument(source: string): Promise<BallotDocument> {
  const text = await textOf(source).catch((error: NodeJS.ErrnoException) => {
    const missing = 'there is no such file; an address is written as https://HOST/.sluice/room/SALE/ballot';
    throw new OperatorError(`cannot read ${source}: ${error.code === 'ENOENT' ? missing : causeOf(error)}`);
  });
  const json = parseJson(text);
  if (json === undefined)
    throw new OperatorError(`${source} is not whole JSON in UTF-8; expected /.sluice/room/SALE/ballot, or a copy`);
  const { data, error } = schema.safeParse(json);
  if (data) return data;
  const [{ path, message }] = error.issues as [z.core.$ZodIssue];
  throw new OperatorError(`${source} is not a ballot's document: ${JSON.stringify(path.join('.'))}: ${message}`);
}
