/** The message of anything that can be thrown. */
export const messageOf = (error: unknown): string => String(error instanceof Error ? error.message : error);

/** The same, but for an error that wraps another. `fetch`, for one, says only that it failed. */
export const causeOf = (error: unknown): string =>
  (error instanceof Error && error.cause instanceof Error && error.cause.message) || messageOf(error);

/** The same, but only the code of a file's error. What is given as a key file's name may be the private key itself. */
export function withoutPath(error: unknown): string {
  const { path, code } = error as NodeJS.ErrnoException;
  return path && code ? code : messageOf(error);
}

/** A failure that an operator must mend. Its message says all that is needed, so no stack trace is shown. */
export class OperatorError extends Error {}
