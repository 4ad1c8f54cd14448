// Who wins a sale that bots attend. docs/plugins/waiting-room.md gives the method, and docs/fairness.md that of --scalper.
import { Option, program } from 'commander';
import { whole } from '../test/support/script.js';
import { compareBots } from './fairness-bots.js';
import { compareDefences, DEFENCES } from './fairness-scalper.js';

const options = program
  .name('node bench/fairness.js')
  .option('--buyers <count>', 'how many come (default: 50000; with --scalper, 5000 besides the scalper)', whole)
  .option('--units <count>', 'how many are on sale', whole, 500)
  .optionsGroup('Fast bots with one identity each:')
  .option('--eagerness <times>', "a bot's requests for each of a person's", whole, 100)
  .option('--runs <count>', 'sales of each kind', whole, 1)
  .option('--only-room', 'leave out the sales without a room')
  .optionsGroup('One scalper with many identities:')
  .option('--scalper', 'run these sales instead')
  .option('--identities <count>', "the scalper's sessions", whole, 5000)
  .option('--addresses <count>', 'the addresses that they come from', whole, 50)
  .option('--accounts <count>', 'the accounts that the scalper owns', whole, 50)
  .option('--hashes <count>', 'what the scalper may spend on challenges', whole, 10_000_000)
  .addOption(new Option('--defence <name>', 'run only this sale').choices(Object.keys(DEFENCES)))
  .parse()
  .opts();

if (options.scalper) await compareDefences({ buyers: 5000, ...options });
else await compareBots({ buyers: 50_000, ...options });
