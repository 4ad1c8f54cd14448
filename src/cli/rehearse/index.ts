import { createInterface } from 'node:readline';
import { Command } from 'commander';
import { counted } from '../words.js';
import { RehearsalError } from './error.js';
import { type Flags, options, optionsFrom, origin } from './flags.js';
import { describe, progressLine } from './print.js';
import { findSale, rehearse as run } from './rehearsal.js';

const CLEAR_LINE = '\r\x1b[K';

export const rehearse = new Command('rehearse')
  .description('send a crowd at a gateway, spending real stock; exit 1 unless the stock adds up')
  .argument('<url>', "the gateway's public address", origin)
  .action(async (url: string, flags: Flags) => {
    try {
      await perform(url, flags);
    } catch (error) {
      if (!(error instanceof RehearsalError)) throw error;
      console.error('sluice:', error.message);
      process.exitCode = 1;
    }
  });

for (const option of options()) rehearse.addOption(option);

async function perform(url: string, flags: Flags): Promise<void> {
  const options = optionsFrom(url, flags);
  const sale = await findSale(options);
  const crowd = `${counted(flags.buyers, 'buyer')} will place real orders through ${url}`;
  const stock = `the ${counted(sale.available, 'unit')} left in the sale "${sale.name}"`;
  console.error(`This spends real stock. ${crowd}, for ${stock}. Nothing is undone afterwards.`);
  if (!flags.yes && !(await agreed())) throw new RehearsalError('nothing was sent; answer yes, or add --yes');

  // A second Ctrl-C finds no listener, and ends the process.
  const interruption = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => interruption.abort());
  const show = (line: string) => process.stderr.isTTY && process.stderr.write(CLEAR_LINE + line);
  const onProgress = (finished: number, requests: number) => show(progressLine(finished, flags.buyers, requests));
  const report = await run({ ...options, signal: interruption.signal, onProgress }, sale.name).finally(() => show(''));

  console.log(flags.json ? JSON.stringify(report, null, 2) : describe(report));
  if (!report.ok) process.exitCode = 1;
}

async function agreed(): Promise<boolean> {
  process.stderr.write('Go on? [y/N] ');
  const lines = createInterface({ input: process.stdin });
  const { value = '' } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return /^y(es)?$/i.test(value.trim());
}
