// A process that runs the real `sluice` once for each list of arguments that it is sent. See commands.js.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const MAIN = new URL('../../dist/src/cli/main.js', import.meta.url);
const [node, , endOfOutput] = process.argv;
const { exit, stdout, stderr } = process;

// Each command that streams its output adds listeners.
stdout.setMaxListeners(0);

// Reading this opens a pipe, which some libraries do as they load.
process.stdin;

/** A probe leaves only idle connections to the shop, which end with the shop. */
const isHarmless = (resource) => process.argv[2] === 'probe' && resource === 'TCPSocketWrap';
const resources = () =>
  process
    .getActiveResourcesInfo()
    .filter((resource) => !isHarmless(resource))
    .sort()
    .join();
let resourcesAtRest;
let runs = 0;

/** A command that has left a timer or a socket behind needs the real exit, as it would go on working otherwise. */
async function finish() {
  await sleep(10);
  if (resources() !== resourcesAtRest) exit();
  const code = process.exitCode ?? 0;
  process.exitCode = undefined;
  for (const stream of [stdout, stderr]) stream.write(`${endOfOutput}${code}\n`);
}

// Only the last line of main.js gives no code.
process.exit = (code) => (code === undefined ? finish() : exit(code));
process.on('disconnect', () => exit());
process.on('message', async (args) => {
  resourcesAtRest ??= await sleep(0).then(resources);
  process.argv = [node, fileURLToPath(MAIN)];
  // With arguments, these would load one subcommand, and have no other from then on.
  if (['sale', 'room'].includes(args[0])) await import(new URL(`${args[0]}/index.js`, MAIN));
  process.argv.push(...args);
  await import(`${MAIN}?run=${++runs}`);
});
