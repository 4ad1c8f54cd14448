import { Command } from 'commander';

/** The demo is plain JavaScript, shipped as an example to read. */
const DEMO = new URL('../../../examples/demo/demo.js', import.meta.url);

export const demo = new Command('demo')
  .description('run an example shop behind a gateway, until Ctrl-C')
  .option('--crowd', 'send a crowd, and then the same crowd at the shop alone')
  .option('--room', 'put the sale behind a waiting room')
  .action(async (options: { crowd?: true; room?: true }) => {
    const { runDemo } = await import(DEMO.href);
    await runDemo(options);
  });
