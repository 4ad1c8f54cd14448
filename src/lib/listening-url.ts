import type { AddressInfo } from 'node:net';

/** The URL of a server that listens at this address. */
export const urlOf = ({ address, family, port }: AddressInfo, isSecure: boolean): string =>
  `${isSecure ? 'https' : 'http'}://${family === 'IPv6' ? `[${address}]` : address}:${port}`;
