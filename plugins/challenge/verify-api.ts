import { parseJson, z } from 'sluice-gateway/sdk';
import { Agent, request } from 'undici';
import type { ProviderTerms } from './options.js';

const CALL_TIMEOUT_MS = 3000;
const MAX_ANSWER_BYTES = 2 ** 16;

/** These say that the provider or the config is at fault, and nothing about the token. */
const FAULT_CODES = ['internal-error', 'missing-input-secret', 'invalid-input-secret', 'sitekey-secret-mismatch'];

/** The three providers' answers have these members in common. */
const answer = z.object({
  success: z.boolean(),
  hostname: z.string().nullish(),
  /** reCAPTCHA gives this in place of `hostname` for an Android app. */
  apk_package_name: z.string().nullish(),
  action: z.string().nullish(),
  cdata: z.string().nullish(),
  score: z.number().nullish(),
  'error-codes': z.array(z.string()).nullish(),
});

export type VerifyAnswer = z.infer<typeof answer>;

/** A provider's `siteverify`. */
export class VerifyApi {
  readonly #terms: ProviderTerms;
  readonly #agent = new Agent({ maxResponseSize: MAX_ANSWER_BYTES, connect: { timeout: CALL_TIMEOUT_MS } });

  constructor(terms: ProviderTerms) {
    this.#terms = terms;
  }

  /** Rejects if the provider gives no verdict on the token. */
  async ask(token: string, ip?: string): Promise<VerifyAnswer> {
    const { name, verifyUrl, secretKey, siteKey } = this.#terms;
    const form = new URLSearchParams({ secret: secretKey, response: token });
    if (ip) form.set('remoteip', ip);
    // One hCaptcha secret serves all of an account's sites, some of which may be easier.
    if (name === 'hcaptcha') form.set('sitekey', siteKey);
    const { statusCode, body } = await request(verifyUrl, {
      method: 'POST',
      headers: { 'content-type': 'application/x-www-form-urlencoded' },
      body: String(form),
      dispatcher: this.#agent,
      signal: AbortSignal.timeout(CALL_TIMEOUT_MS),
    });
    const { data } = answer.safeParse(parseJson(await body.text()));
    // A refusal of the token or the secret may come with 400.
    if (!data || (statusCode !== 200 && (statusCode !== 400 || data.success)))
      throw new Error(`it answered ${statusCode}, without a verdict`);
    const fault = FAULT_CODES.find((code) => data['error-codes']?.includes(code));
    if (fault) throw new Error(`it answered ${fault}`);
    return data;
  }

  close(): Promise<void> {
    return this.#agent.destroy();
  }
}
