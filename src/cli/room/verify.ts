import { Command, InvalidArgumentError } from 'commander';
import { BallotCheck, type BallotClaims } from '../../server/room/ballot-check.js';
import { COMMITMENT, readBallotDocument } from '../../server/room/ballot-document.js';
import { table } from '../sale/table.js';
import { upTo } from './arguments.js';
import { printCsv } from './csv.js';

const PLACES_SHOWN = 10;
const COLUMNS = ['lane', 'place', 'entry'] as const;

interface VerifyOptions extends BallotClaims {
  order?: true;
  json?: true;
}

function commitment(text: string): string {
  if (COMMITMENT.test(text.trim())) return text.trim();
  throw new InvalidArgumentError('Expected 64 hexadecimal digits.');
}

function summary(sale: string, check: BallotCheck, options: VerifyOptions): string {
  const { entrant, entries } = check;
  const total = Object.values(entries).flat().length;
  const seed = options.commitment
    ? 'The seed matches the commitment that you kept.'
    : 'The seed matches the commitment beside it. To know that neither was replaced, give --commitment from before the draw.';
  const places = entrant
    ? `The entry ${entrant.entry} has place ${entrant.place} of ${entries[entrant.lane]?.length} in the lane ${entrant.lane}.`
    : `The first places, of all that --order prints:\n${table([...check.order(PLACES_SHOWN)], COLUMNS)}`;
  return [`The draw of ${sale} is verified. Entries: ${total}.`, seed, places].join('\n');
}

export const verify: Command = new Command('verify')
  .description("recompute a ballot's draw from what it published; needs no config or secret; exit 1 on a mismatch")
  .argument('<document>', 'https://SHOP/.sluice/room/SALE/ballot, or a file that is a copy of it')
  .option('--commitment <hex>', 'the commitment as it was published before the draw', commitment)
  .option('--entry <id>', "show this entrant's place")
  .option('--place <number>', 'with --entry, check the place that the entrant was told', upTo(1e9))
  .option('--order', 'print every place, as CSV')
  .option('--json', 'print JSON')
  .action(async (source: string, options: VerifyOptions) => {
    if (options.place !== undefined && !options.entry) verify.error('sluice: --place needs --entry');
    const document = await readBallotDocument(source);
    const { sale } = document;
    const check = new BallotCheck(document, options);
    const { key, entrant, mismatches } = check;
    const verified = mismatches.length === 0;
    if (!verified) process.exitCode = 1;
    if (options.json) {
      const order = options.order && [...check.order()];
      console.log(JSON.stringify({ sale, verified, mismatches, key, entrant, order }, null, 2));
    } else if (!verified) console.error([`The draw of ${sale} is NOT verified.`, ...mismatches].join('\n'));
    else if (options.order) await printCsv(check.order(), [...COLUMNS]);
    else console.log(summary(sale, check, options));
  });
