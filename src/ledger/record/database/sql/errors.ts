import { messageOf } from '../../../../lib/errors.js';

const MAX_MESSAGE_LENGTH = 200;

/**
 * A call to the database that failed. It has only the cause in words: a driver's own error carries the statement and
 * its parameters, which must not reach a log.
 */
export class DatabaseError extends Error {
  /** Waiting will not help: the password, the database's name, a grant or a certificate is wrong. */
  readonly isMisconfigured: boolean;

  constructor(cause: string, isMisconfigured = false) {
    super(`the database ${cause}`);
    this.isMisconfigured = isMisconfigured;
  }
}

export const readOnlyError = () => new DatabaseError('is read-only, or a standby');

/** Node's codes for a certificate that it does not trust. */
const BAD_CERTIFICATE = /CERT|^UNABLE_TO_VERIFY/;

/** `isMisconfigured` knows the driver's own errors. */
export function fromDriver(error: unknown, isMisconfigured: (code: string, message: string) => boolean): DatabaseError {
  const { code = '', syscall } = error as NodeJS.ErrnoException;
  // A connection that fails at several addresses has only a code.
  const message = (messageOf(error) || code).slice(0, MAX_MESSAGE_LENGTH);
  if (syscall || error instanceof AggregateError) return new DatabaseError(`is unreachable: ${message}`);
  return BAD_CERTIFICATE.test(code) || isMisconfigured(code, message)
    ? new DatabaseError(`cannot be used: ${message}`, true)
    : new DatabaseError(`failed: ${message}`);
}
