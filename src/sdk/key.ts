import { foldSku } from './ledger.js';
import type { Host } from './plugin.js';
import type { Inbound } from './request.js';
import { longFormOf } from './values.js';

/** A shop may well take `/ORDERS` for `/orders`, and ` AB1` for `ab1`. Cookies and headers carry exact tokens. */
const LOOSE = /^(?:path$|param\.|query\.|body\.)/;

/** What a limit counts requests by. Another spelling of the same value is no way to a fresh count. */
export interface Key {
  /** Undefined if a field is absent. With no fields, all requests have the same key. */
  read(request: Inbound): string | undefined;
  /** The key of a request whose fields have these values. */
  of(values: readonly string[]): string;
}

export function compileKey(host: Pick<Host, 'field'>, names: readonly string[]): Key {
  const parts = names.map((name) => ({ field: host.field(name), loose: LOOSE.test(longFormOf(name).field) }));
  const part = (index: number, value: string) => {
    const text = parts[index]?.loose ? foldSku(value) : value;
    // With its length in front, no value can pass for two.
    return parts.length > 1 ? `${text.length}:${text}` : text;
  };
  const of = (values: readonly string[]) => values.map((value, index) => part(index, value)).join('');
  const [first] = parts;
  if (parts.length === 1 && first && !first.loose) return { of, read: first.field.read.bind(first.field) };
  return {
    of,
    read(request) {
      let key = '';
      for (let index = 0; index < parts.length; index++) {
        const value = parts[index]?.field.read(request);
        if (value === undefined) return undefined;
        key += part(index, value);
      }
      return key;
    },
  };
}
