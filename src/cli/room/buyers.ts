import { Command } from 'commander';
import { OperatorError } from '../../lib/errors.js';
import { type AdminPortOptions, adminOption, callAdminPort } from '../admin-port.js';
import { configOption } from '../options.js';

const linesOf = (facts: object, prefix = ''): string[] =>
  Object.entries(facts).flatMap(([name, value]) =>
    value instanceof Object ? linesOf(value, `${prefix}${name}.`) : `${prefix}${name}: ${value ?? '-'}`,
  );

function buyerCommand(name: string, method: 'GET' | 'DELETE', description: string): Command {
  return new Command(name)
    .description(description)
    .argument('<sale>', "the sale's name")
    .argument('<id>', "an account's id, a value of `user`, or a ballot's entry")
    .addOption(adminOption())
    .option('--json', 'print JSON')
    .addOption(configOption())
    .action(async (sale: string, id: string, options: AdminPortOptions & { json?: true }) => {
      const path = `/v1/rooms/${encodeURIComponent(sale)}/buyers/${encodeURIComponent(id)}`;
      const { origin, status, answer } = await callAdminPort(options, { what: `room ${name}`, method, path });
      if (status !== 200 || !answer) throw new OperatorError(answer?.detail ?? `${origin} is no admin port`);
      console.log(options.json ? JSON.stringify(answer, null, 2) : linesOf(answer).join('\n'));
    });
}

export const buyer = buyerCommand('buyer', 'GET', "show a buyer's lane, place, pass and result in a ballot");
export const evict = buyerCommand('evict', 'DELETE', "take away a buyer's place and pass, on every gateway");
