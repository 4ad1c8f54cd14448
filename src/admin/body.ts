import { on } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { AdminProblem } from '../sdk/index.js';
import { parseJsonLosslessly } from '../sdk/rules.js';

export interface BodyLimits {
  readonly bytes: number;
  /** `bytes`, as a message gives it. */
  readonly size: string;
  readonly ms: number;
}

export const SMALL_BODY: BodyLimits = { bytes: 64 * 1024, size: '64KB', ms: 10_000 };

/** The rest of the body is not read, so the connection cannot be used again. */
const CLOSE = { headers: { Connection: 'close' } };

/** Rejects with an `AdminProblem` if the body passes a limit or is cut off. */
export async function readBody(message: IncomingMessage, limits: BodyLimits): Promise<Buffer> {
  const signal = AbortSignal.timeout(limits.ms);
  // One buffer and not a list of chunks, so that a body that comes a byte at a time takes no more memory.
  let [bytes, length] = [Buffer.alloc(0), 0];
  try {
    for await (const [chunk] of on(message, 'data', { signal, close: ['end'] }) as AsyncIterable<[Buffer]>) {
      length += chunk.length;
      if (length > limits.bytes) break;
      if (length > bytes.length) bytes = Buffer.concat([bytes], Math.min(2 * length, limits.bytes));
      chunk.copy(bytes, length - chunk.length);
    }
  } catch {
    throw new AdminProblem(408, 'bad_request', `The whole body did not come within ${limits.ms / 1000} s.`, CLOSE);
  }
  if (length > limits.bytes) throw new AdminProblem(413, 'too_large', `The body is larger than ${limits.size}.`, CLOSE);
  return bytes.subarray(0, length);
}

export async function readJson(message: IncomingMessage, example?: string): Promise<object> {
  const text = (await readBody(message, SMALL_BODY)).toString();
  const value = parseJsonLosslessly(text.trim() || '{}');
  if (value?.constructor === Object) return value;
  throw new AdminProblem(400, 'bad_request', `The body must be a JSON object${example ? `, such as ${example}` : ''}.`);
}
