import { Command } from 'commander';

const buyers = () => import('./buyers.js');

const COMMANDS = new Map<string, () => Promise<Command>>([
  ['invite', async () => (await import('./invite.js')).invite],
  ['verify', async () => (await import('./verify.js')).verify],
  ['buyer', async () => (await buyers()).buyer],
  ['evict', async () => (await buyers()).evict],
]);

export const room = new Command('room').description(
  "invite to a waiting room, evict from it, or check a ballot's draw",
);

// As in main.ts, only the command that was asked for is loaded.
const requested = COMMANDS.get(process.argv[3] ?? '');
for (const load of requested ? [requested] : COMMANDS.values()) room.addCommand(await load());
