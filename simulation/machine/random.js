// The one source of chance in a round. It is sfc32, a small generator with 128 bits of state.

let [a, b, c, d] = [0, 0, 0, 0];

export function reseed(seed) {
  [a, b, c, d] = [0x9e3779b9, 0x243f6a88, seed, 1];
  for (let turn = 0; turn < 20; turn++) random();
}

/** Like `Math.random`. */
export function random() {
  const sum = (a + b + d++) | 0;
  a = b ^ (b >>> 9);
  b = (c + (c << 3)) | 0;
  c = (((c << 21) | (c >>> 11)) + sum) | 0;
  return (sum >>> 0) / 2 ** 32;
}

export const between = (least, most) => least + random() * (most - least);
export const wholeBetween = (least, most) => Math.floor(between(least, most + 1));
export const chance = (probability) => random() < probability;
export const oneOf = (choices) => choices[Math.floor(random() * choices.length)];

/** At least one of them. */
export function someOf(choices) {
  const sure = oneOf(choices);
  return choices.filter((choice) => choice === sure || chance(0.4));
}
