import { isIPv4, isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';

const V1_SIGNATURE = Buffer.from('PROXY ');
const V2_SIGNATURE = Buffer.from('\r\n\r\n\0\r\nQUIT\n');

/** The specification's longest line, with its CRLF. */
const MAX_V1_BYTES = 107;
const V1_LINE = /^PROXY (?:UNKNOWN(?: [^\r\n]*)?|TCP([46]) ([\da-fA-F:.]+) ([\da-fA-F:.]+) (0|[1-9]\d*) (0|[1-9]\d*))$/;

/** The signature, a byte for version and command, a byte for family and transport, and the length of the rest. */
const V2_FIXED_BYTES = 16;
const V2_LOCAL = 0x20;
const V2_PROXY = 0x21;
/** The size of an address, for TCP over IPv4 and over IPv6. */
const V2_ADDRESS_BYTES = new Map([
  [0x11, 4],
  [0x21, 16],
]);

export interface ProxyHeader {
  readonly size: number;
  /** Undefined if the proxy speaks for itself, as in a health check, or does not know its client's address. */
  readonly source: string | undefined;
}

/** Reads the PROXY protocol's header, of version 1 or 2, from a connection's first bytes. */
export function parseProxyHeader(bytes: Buffer): ProxyHeader | 'more' | 'invalid' {
  if (mayStartWith(bytes, V1_SIGNATURE)) return parseVersion1(bytes);
  return mayStartWith(bytes, V2_SIGNATURE) ? parseVersion2(bytes) : 'invalid';
}

const mayStartWith = (bytes: Buffer, signature: Buffer) =>
  bytes.subarray(0, signature.length).equals(signature.subarray(0, bytes.length));

function parseVersion1(bytes: Buffer): ProxyHeader | 'more' | 'invalid' {
  const text = bytes.toString('latin1', 0, MAX_V1_BYTES);
  const end = text.indexOf('\r\n');
  if (end < 0) return text.length < MAX_V1_BYTES ? 'more' : 'invalid';
  const line = V1_LINE.exec(text.slice(0, end));
  if (!line) return 'invalid';
  const [, family, source, destination = '', ...ports] = line;
  const isAddress = family === '4' ? isIPv4 : isIPv6;
  const isValid =
    source === undefined || (isAddress(source) && isAddress(destination) && ports.every((port) => +port <= 65_535));
  return isValid ? { size: end + 2, source } : 'invalid';
}

/** Extensions (TLVs) after the addresses are skipped. */
function parseVersion2(bytes: Buffer): ProxyHeader | 'more' | 'invalid' {
  if (bytes.length < V2_FIXED_BYTES) return 'more';
  const [command, protocol, length] = [bytes.readUInt8(12), bytes.readUInt8(13), bytes.readUInt16BE(14)];
  if (command !== V2_LOCAL && command !== V2_PROXY) return 'invalid';
  const isAssigned = protocol >> 4 <= 3 && (protocol & 0x0f) <= 2;
  const addressBytes = command === V2_PROXY ? V2_ADDRESS_BYTES.get(protocol) : undefined;
  // Two addresses, and two ports of two bytes.
  if (command === V2_PROXY && (!isAssigned || (addressBytes && length < 2 * addressBytes + 4))) return 'invalid';
  const size = V2_FIXED_BYTES + length;
  if (bytes.length < size) return 'more';
  if (!addressBytes) return { size, source: undefined };
  const source = bytes.subarray(V2_FIXED_BYTES, V2_FIXED_BYTES + addressBytes);
  return { size, source: ipaddr.fromByteArray([...source]).toString() };
}
