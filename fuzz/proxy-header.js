import assert from 'node:assert/strict';
import { isIP } from 'node:net';
import { parseProxyHeader } from '../dist/src/http/downstream/proxy-protocol/header.js';
import { mutant } from './mutation.js';

const V2 = '\r\n\r\n\0\r\nQUIT\n';
const SAMPLES = [
  'PROXY TCP4 192.0.2.1 192.0.2.2 50000 443\r\n',
  'PROXY TCP6 2001:db8::1 ::ffff:192.0.2.2 1 65535\r\n',
  'PROXY UNKNOWN\r\n',
  `${V2}\x21\x11\0\x0c\xc0\0\x02\x01\xc0\0\x02\x02\xc3\x50\x01\xbb`,
  `${V2}\x21\x21\0\x29${'\x20\x01'.repeat(18)}\x01\0\x02h2`,
  `${V2}\x20\0\0\0`,
].map((header) => `${header}GET / HTTP/1.1\r\n`);
const WORDS = ['\r\n', '\n', ' ', '0', '65536', ':', '.', '%eth0', 'UNKNOWN', '\0', '\xff', ' '.repeat(100)];

const parse = (text) => parseProxyHeader(Buffer.from(text, 'latin1'));

/** The parser must not throw, invent an address, or depend on how the bytes are cut up or on what follows them. */
export const proxyHeader = {
  make: (random) => mutant(random, SAMPLES, WORDS),
  check(input, random) {
    const whole = parse(input);
    const cut = random(input.length + 1);
    const early = parse(input.slice(0, cut));
    if (early !== 'more') assert.deepEqual(early, whole);
    if (typeof whole === 'string') return false;
    assert.deepEqual(parse(input.slice(0, whole.size)), whole);
    assert.equal(parse(input.slice(0, whole.size - 1)), 'more');
    if (whole.source === undefined) return true;
    assert.ok(isIP(whole.source));
    if (input.startsWith('PROXY')) assert.equal(whole.source, input.split(' ')[2]);
    else if (isIP(whole.source) === 4)
      assert.equal(whole.source, Buffer.from(input, 'latin1').subarray(16, 20).join('.'));
    return true;
  },
};
