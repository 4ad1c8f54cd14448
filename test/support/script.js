// For scripts that use the tests' helpers outside tap.
import { InvalidArgumentError } from 'commander';

export function whole(text) {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Expected a whole number above zero.');
  return Number(text);
}

const open = new Set();
let interrupted = false;

/** Runs `work` with a stand-in for tap's test object, and then all that was given to its `teardown`. */
export async function inScope(work) {
  if (interrupted) await new Promise(() => {});
  const teardowns = [];
  const close = async () => {
    while (teardowns.length > 0) await teardowns.pop()();
    open.delete(close);
  };
  open.add(close);
  return work({ teardown: (action) => teardowns.push(action) }).finally(close);
}

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, async () => {
    interrupted = true;
    await Promise.all([...open].map((close) => close()));
    process.exit(1);
  });
}
