import type { Keyring } from './fleet.js';

/** A link's right to places in a lane of a waiting room. */
export interface Invitation {
  readonly lane: string;
  /** Letters, digits, "-" and "_". Links with one id share their `uses`. */
  readonly id: string;
  /** How many buyers may join with it. */
  readonly uses: number;
  /** In milliseconds since 1970. */
  readonly expires?: number;
}

/** The signature is not last, since a mail program may cut a final "-" or "_" off a link. */
const TOKEN = /^([\w-]{1,64})\.([\w-]{1,64})\.([\w-]{22})\.([1-9]\d{0,8})\.(0|[1-9]\d{0,14})$/;

const signedText = ({ lane, id, uses, expires = 0 }: Invitation) => `invitation ${lane} ${id} ${uses} ${expires}`;

/** A token that is safe in a URL and in a cookie. */
export function signInvitation(keyring: Keyring, invitation: Invitation): string {
  const { lane, id, uses, expires = 0 } = invitation;
  return `${lane}.${id}.${keyring.sign(signedText(invitation))}.${uses}.${expires}`;
}

/** Undefined unless this keyring signed it. It may have expired. */
export function readInvitation(keyring: Keyring, token: string): Invitation | undefined {
  const [, lane, id = '', signature = '', uses, expires] = TOKEN.exec(token) ?? [];
  if (lane === undefined) return undefined;
  const invitation = { lane, id, uses: Number(uses), expires: Number(expires) || undefined };
  return keyring.verify(signedText(invitation), signature) ? invitation : undefined;
}
