import { refusal } from '../../sdk/index.js';

// What the general lane and the HTTP/2 lane both make of a request's head.

export const MALFORMED = refusal('bad_request', { detail: 'This is not valid HTTP.' });
export const BAD_HOST = refusal('bad_request', { detail: 'There must be one valid Host header.' });
export const BAD_TARGET = refusal('bad_request', { detail: 'The target must be a path.' });
export const BAD_EXPECT = refusal('bad_request', { detail: 'The only expectation is 100-continue.' });
export const HEAD_TOO_LARGE = refusal('too_large', { status: 431, detail: 'The headers are too large.' });

/** Routes and the shop get a target's bytes above ASCII as a browser would have sent them. */
export const escapeHighBytes = (target: string): string =>
  target.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
