import { createPublicKey, type KeyObject, verify } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Host, OptionError, oneOrMore, z } from 'sluice-gateway/sdk';

/** `key:`. Each entry is a public key or a certificate, or the name of a file that has one. */
export const rsaKeys = () => oneOrMore(z.string('expected a public key, or a file that has one').trim().min(1));

/** Alipay's console shows a key without the lines that frame it in PEM. No file has a name like that. */
const BARE_KEY = /^[A-Za-z0-9+/=\s]{200,}$/;

const invalid = (message: string) => new OptionError(message, 'signature', 'key');

function textOf(entry: string, folder: string): string {
  if (entry.includes('-----BEGIN') || BARE_KEY.test(entry)) return entry;
  try {
    return readFileSync(resolve(folder, entry), 'utf8').trim();
  } catch (error) {
    throw invalid(`expected a public key, or a file that has one (${(error as NodeJS.ErrnoException).code})`);
  }
}

function keyOf(text: string): KeyObject | undefined {
  try {
    const isBare = BARE_KEY.test(text);
    return createPublicKey(isBare ? { key: Buffer.from(text, 'base64'), format: 'der', type: 'spki' } : text);
  } catch {
    return undefined;
  }
}

/** Reads the keys, and returns a check of a SHA256-with-RSA signature, in base64, by any of them. */
export function rsaChecker(entries: readonly string[], host: Host): (content: Buffer, signature: string) => boolean {
  const keys = entries.map((entry) => {
    const text = textOf(entry, host.gateway.configDir);
    // Node would derive the public half of the merchant's own key, and then refuse every webhook.
    if (text.includes('PRIVATE KEY')) throw invalid("expected the provider's public key, and not a private key");
    const key = keyOf(text);
    if (key?.asymmetricKeyType !== 'rsa')
      throw invalid("expected the provider's RSA public key or certificate, in PEM or base64 and in UTF-8");
    return key;
  });
  return (content, signature) => keys.some((key) => verify('sha256', content, key, Buffer.from(signature, 'base64')));
}
