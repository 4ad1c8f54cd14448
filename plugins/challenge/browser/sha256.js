// SHA-256 (FIPS 180-4) of a message that fits in one block. WebCrypto is missing on a plain HTTP page, and elsewhere
// its cost for each call makes it many times slower for so short a message.

const PRIMES = [];
for (let n = 2; PRIMES.length < 64; n++) if (PRIMES.every((prime) => n % prime !== 0)) PRIMES.push(n);

/** The first 32 bits of a number's fraction. */
const fraction = (number) => ((number % 1) * 2 ** 32) | 0;
const INITIAL = Int32Array.from(PRIMES.slice(0, 8), (prime) => fraction(Math.sqrt(prime)));
const CONSTANTS = Int32Array.from(PRIMES, (prime) => fraction(Math.cbrt(prime)));

const rotate = (word, bits) => (word >>> bits) | (word << (32 - bits));

const words = new Int32Array(64);
const result = { parameters: {}, derivedKey: new Uint8Array(32) };
const digest = new DataView(result.derivedKey.buffer);

/** altcha-lib's `deriveKey` for SHA-256 with a cost of 1, and up to 55 bytes in all. Each call overwrites the last result. */
export function deriveKey(_parameters, salt, password) {
  const length = salt.length + password.length;
  for (let i = 0; i < 15; i++) words[i] = 0;
  for (let i = 0; i <= length; i++) {
    const byte = i < salt.length ? salt[i] : i < length ? password[i - salt.length] : 0x80;
    words[i >> 2] |= byte << (24 - 8 * (i & 3));
  }
  words[15] = 8 * length;
  for (let i = 16; i < 64; i++) {
    const early = words[i - 15];
    const late = words[i - 2];
    const mixedEarly = rotate(early, 7) ^ rotate(early, 18) ^ (early >>> 3);
    const mixedLate = rotate(late, 17) ^ rotate(late, 19) ^ (late >>> 10);
    words[i] = words[i - 16] + mixedEarly + words[i - 7] + mixedLate;
  }

  let a = INITIAL[0];
  let b = INITIAL[1];
  let c = INITIAL[2];
  let d = INITIAL[3];
  let e = INITIAL[4];
  let f = INITIAL[5];
  let g = INITIAL[6];
  let h = INITIAL[7];
  for (let i = 0; i < 64; i++) {
    const first =
      (h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + CONSTANTS[i] + words[i]) | 0;
    const second = ((rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))) | 0;
    h = g;
    g = f;
    f = e;
    e = (d + first) | 0;
    d = c;
    c = b;
    b = a;
    a = (first + second) | 0;
  }
  const state = [a, b, c, d, e, f, g, h];
  for (let i = 0; i < 8; i++) digest.setInt32(4 * i, state[i] + INITIAL[i]);
  return result;
}
