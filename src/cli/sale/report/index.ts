import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { InvalidArgumentError } from 'commander';
import type { TimeZone } from '../../../ledger/catalogue/import/time-zone.js';
import { messageOf, OperatorError } from '../../../lib/errors.js';
import { NAME_ARGUMENT } from '../arguments.js';
import { saleCommand } from '../command.js';
import { warn } from '../context.js';
import { timeZone } from '../zone.js';
import { readFacts } from './facts.js';
import { reportPage } from './page.js';
import { storyOf } from './story.js';
import { readTraffic } from './traffic.js';

const MATCHER = /[a-z_]\w*\s*(?:=~?|![=~])\s*"(?:[^"\\]|\\.)*"/i.source;
const MATCHERS = new RegExp(`^\\s*${MATCHER}\\s*(?:,\\s*${MATCHER}\\s*)*$`, 'i');

interface ReportFlags {
  out?: string;
  archive?: string;
  prometheus?: string;
  labels?: string;
  zone?: TimeZone;
}

function matchers(text: string): string {
  if (!MATCHERS.test(text)) throw new InvalidArgumentError('Expected labels such as namespace="shop",job="sluice".');
  return text;
}

/** Commander's error would repeat the text, which may have a password. */
function prometheusUrl(text: string): URL {
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new OperatorError('--prometheus takes an address such as http://localhost:9091');
}

export const report = saleCommand(
  'report',
  'write one HTML page on a finished sale',
  async (context, name: string, { out = `${name}-report.html`, archive, prometheus, labels, zone }: ReportFlags) => {
    if (labels !== undefined && prometheus === undefined) throw new OperatorError('--labels needs --prometheus');
    const source = prometheus === undefined ? undefined : { url: prometheusUrl(prometheus), labels };
    const file = resolve(out);
    if (!/\.html?$/i.test(file)) throw new OperatorError('--out takes a name that ends in .html');

    const facts = await readFacts(context, name, archive);
    const now = Date.now();
    const story = storyOf(facts, now);
    const traffic = source && story.window && (await readTraffic(source, story.window));
    if (source && !traffic?.gateways) warn(`Prometheus has no figures of a gateway for the time of ${name}`);
    await writeFile(file, reportPage({ facts, story, traffic, zone: zone?.name ?? 'UTC', now })).catch((error) => {
      throw new OperatorError(`cannot write ${file}: ${messageOf(error)}`);
    });
    return { json: { file }, text: `The report on ${name} is in ${file}.` };
  },
)
  .argument(...NAME_ARGUMENT)
  .option('--out <file>', 'where to write it (default: NAME-report.html)')
  .option('--archive <file>', "the sale's archive file (default, once it is archived: archive/NAME.json in state_dir)")
  .option('--prometheus <url>', "the Prometheus that scraped the gateways, for requests, alerts and the shop's errors")
  .option('--labels <labels>', 'choose the gateways in that Prometheus, such as namespace="shop"', matchers)
  .option('--zone <zone>', 'the time zone of the page, such as Asia/Shanghai (default: UTC)', timeZone);
