import { Command, InvalidArgumentError, Option } from 'commander';
import { readSource } from '../../config/source.js';
import { duration, instant } from '../../sdk/values.js';
import { readIdFile } from '../../server/plugins/id-file.js';
import { type InvitationTerms, Inviter } from '../../server/room/invitations.js';
import { Worker } from '../../server/worker.js';
import { type ConfigOption, configOption } from '../options.js';
import { upTo } from './arguments.js';
import { printCsv } from './csv.js';

const MAX_LINKS = 500_000;
const MAX_USES = 1_000_000;

interface InviteOptions extends ConfigOption, InvitationTerms {
  count: number;
  buyers?: string;
  column?: string;
  json?: true;
}

function expiry(text: string): number {
  const time = instant().safeParse(text).data ?? Date.now() + (duration().safeParse(text).data ?? Number.NaN);
  if (time > Date.now()) return time;
  if (time <= Date.now()) throw new InvalidArgumentError('That time has passed.');
  throw new InvalidArgumentError('Expected a duration of up to 24d, or a time with its zone: 2027-01-01T10:00+08:00.');
}

function siteUrl(text: string): URL {
  const url = URL.parse(text.includes('://') ? text : `https://${text}`);
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`) return url;
  throw new InvalidArgumentError(
    'Expected an address without a path, such as https://shop.example. --next takes a path.',
  );
}

function sitePath(text: string): string {
  if (/^\/(?![/\\])/.test(text)) return text;
  throw new InvalidArgumentError('Expected a path such as /products/42.');
}

export const invite: Command = new Command('invite')
  .description("print signed links into a lane of a sale's room, as CSV; no gateway needs to run")
  .argument('<sale>', "the sale's name")
  .option('--lane <name>', 'the lane, if several take invitations')
  .addOption(new Option('--count <links>', 'how many links').argParser(upTo(MAX_LINKS)).default(1).conflicts('buyers'))
  .option('--buyers <file>', 'one link for each buyer in a list or a CSV file')
  .option('--column <heading>', "the file's column that names the buyers")
  .option('--uses <buyers>', 'how many buyers may join with each link', upTo(MAX_USES), 1)
  .option('--expires <time>', 'a duration such as 3d, or a time with its zone (default: never)', expiry)
  .option('--url <address>', "the shop's public address (default: print paths)", siteUrl)
  .option('--next <path>', 'where a buyer goes once let in (default: /)', sitePath)
  .option('--json', 'print JSON')
  .addOption(configOption())
  .action(async (sale: string, options: InviteOptions) => {
    const { config, count, buyers, column, json } = options;
    if (column !== undefined && buyers === undefined) invite.error('sluice: --column needs --buyers');
    const { live } = await Worker.build(readSource(config, process.env));
    const inviter = new Inviter(live.routes, sale, options);
    const rows =
      buyers === undefined
        ? Array.from({ length: count }, () => ({ link: inviter.link() }))
        : Array.from(await readIdFile(buyers, column), (buyer) => ({ buyer, link: inviter.link(buyer) }));
    if (rows.length === 0) invite.error(`sluice: ${buyers} lists nobody`);
    if (json) console.log(JSON.stringify(rows, null, 2));
    else await printCsv(rows, buyers === undefined ? ['link'] : ['buyer', 'link']);
  });
