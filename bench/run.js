// Measures Sluice beside its peers. docs/performance.md has the method and the figures.
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { Command, Option } from 'commander';
import { inScope, whole } from '../test/support/script.js';
import { HEADLINE, SCENARIOS } from './scenarios.js';
import { sluice, startShop, useNode } from './servers.js';
import { checkResumption } from './tls-resumption.js';
import { measure, median, warmUp } from './wrk.js';

const options = new Command('npm run bench --')
  .addOption(new Option('--only <scenarios...>', 'which to run').choices(Object.keys(SCENARIOS)))
  .addOption(new Option('--headline', 'five runs of the main kinds of work, beside only nginx').implies({ runs: 5 }))
  .option('--runs <count>', 'interleaved runs of each contender', whole, 7)
  .option('--seconds <count>', 'the length of a run', whole, 2)
  .option('--against <file>', "another build's dist/src/cli/main.js, to measure in place of the peers")
  .option('--node <path>', 'the Node that runs Sluice and the other Node servers')
  .option('--json <file>', 'where to write the figures as well, for bench/chart.js')
  .parse()
  .opts();

/** The first contender, and the same on the other build. */
function withOtherBuild(contenders) {
  const [[name, start]] = Object.entries(contenders);
  const other = (scope, config, more) => sluice(scope, config, { ...more, cli: options.against });
  return { [name]: start, 'the other build': (scope, { shop }) => start(scope, { shop, sluice: other }) };
}

function entrantsOf(contenders) {
  if (options.against) return Object.entries(withOtherBuild(contenders));
  return Object.entries(contenders).slice(0, options.headline ? 2 : undefined);
}

async function compare(scope, { work, contenders, resumes }) {
  const shop = await startShop(scope);
  const entrants = [];
  for (const [name, start] of entrantsOf(contenders)) {
    const server = await start(scope, { shop, sluice });
    const answerSize = await warmUp(server, work, options.seconds).catch((cause) => {
      throw new Error(`${name} does not answer as expected`, { cause });
    });
    const resumed = resumes ? await checkResumption(server, work) : undefined;
    entrants.push({ name, server, answerSize, resumed, runs: [] });
  }
  for (let run = 0; run < options.runs; run++) {
    for (const { server, answerSize, runs } of entrants)
      runs.push(await measure(server, work, options.seconds, answerSize));
  }
  const middle = (runs, figure) => median(runs.map((run) => run[figure]));
  const own = middle(entrants[0].runs, 'cpu');
  return entrants.map(({ name, resumed, runs }) => {
    const [rate, p99, cpu] = ['rate', 'p99', 'cpu'].map((figure) => middle(runs, figure));
    return { name, rate, p99, cpu, ratio: own / cpu, resumed, runs };
  });
}

const rowOf = ({ name, rate, p99, cpu, ratio, resumed }) => [
  name,
  {
    'requests/s': Math.round(rate),
    'p99 ms': Number(p99.toFixed(1)),
    'CPU µs': Number(cpu.toFixed(1)),
    'sluice ÷ this': Number(ratio.toFixed(2)),
    ...(resumed && { 'resumed, %': Math.floor(resumed * 100) }),
  },
];

/** One row of the last table. */
function verdictOf({ required, stretch, contenders: [, peer] }) {
  const against = (target) => (target ? `${target}, ${peer.ratio <= target ? 'met' : 'missed'}` : '');
  return {
    peer: peer.name,
    'sluice ÷ peer': Number(peer.ratio.toFixed(2)),
    required: against(required),
    stretch: against(stretch),
  };
}

const { runs, seconds } = options;
const figures = { cpu: cpus()[0].model, node: useNode(options.node), runs, seconds, scenarios: {} };
console.log(`${figures.cpu}, Node ${figures.node}; medians of ${runs} runs of ${seconds} s`);
for (const name of options.only ?? (options.headline ? HEADLINE : Object.keys(SCENARIOS))) {
  const { title, required, stretch } = SCENARIOS[name];
  const contenders = await inScope((scope) => compare(scope, SCENARIOS[name]));
  console.log(`\n${name}: ${title}`);
  console.table(Object.fromEntries(contenders.map(rowOf)));
  figures.scenarios[name] = { title, ...(!options.against && { required, stretch }), contenders };
  if (options.json) writeFileSync(options.json, JSON.stringify(figures));
}
const compared = Object.entries(figures.scenarios).filter(([, { contenders }]) => contenders.length > 1);
console.log('\nCPU for each request, against the first peer');
console.table(Object.fromEntries(compared.map(([name, scenario]) => [name, verdictOf(scenario)])));
