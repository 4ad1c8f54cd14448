/** A seeded source of whole numbers below a bound (xorshift32). */
export function seeded(seed) {
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  return (bound) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) % bound;
  };
}

/** One of `samples`, changed up to three times: by a byte, one of `words`, a cut, or a repeat. */
export function mutant(random, samples, words) {
  let text = samples[random(samples.length)];
  for (let changes = random(4); changes > 0; changes--) {
    const at = random(text.length + 1);
    const [before, after] = [text.slice(0, at), text.slice(at)];
    const kind = random(6);
    if (kind === 0) text = before + String.fromCharCode(random(256)) + after.slice(random(2));
    else if (kind === 1) text = before + after.slice(1 + random(6));
    else if (kind === 2) text = before + after.slice(0, random(40)) + after;
    // A word at the start of a line is the likeliest to leave a request valid.
    else if (kind === 3) text = before + after.replace('\n', () => `\n${words[random(words.length)]}`);
    else text = before + words[random(words.length)] + after;
  }
  return text;
}
