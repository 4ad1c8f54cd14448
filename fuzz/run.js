// Fuzzes the fast lane and the field readers. See docs/performance.md.
import { Command } from 'commander';
import { whole } from '../test/support/script.js';
import { answers } from './answers.js';
import { fields } from './fields.js';
import { lanes } from './lanes.js';
import { seeded } from './mutation.js';
import { proxyHeader } from './proxy-header.js';

const { inputs, seed } = new Command('npm run fuzz --')
  .option('--inputs <count>', 'for the fast lane, and about as many for the field readers together', whole, 10_000_000)
  .option('--seed <number>', 'decides the inputs', whole, 1)
  .parse()
  .opts();

/** The slower a reader's oracle, the smaller its share. */
const SHARES = {
  'fast lane': 1,
  answers: 0.3,
  'PROXY header': 0.1,
  json: 0.4,
  'json in GBK': 0.05,
  form: 0.3,
  'path and cookie': 0.24,
  multipart: 0.03,
  graphql: 0.03,
};

const table = {};
for (const [name, { make, check }] of Object.entries({
  'fast lane': lanes,
  answers,
  'PROXY header': proxyHeader,
  ...fields,
})) {
  const random = seeded(seed);
  const row = { inputs: Math.round(inputs * SHARES[name]), taken: 0 };
  for (let done = 0; done < row.inputs; done++) {
    const input = make(random);
    try {
      if (await check(input, random)) row.taken++;
    } catch (cause) {
      throw new Error(`${name} fails on ${JSON.stringify(input)}`, { cause });
    }
  }
  table[name] = row;
}
console.table(table);
