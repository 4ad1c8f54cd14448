import { InvalidArgumentError } from 'commander';
import { NAME, NAME_RULE } from '../../config/schemas.js';
import { OperatorError } from '../../lib/errors.js';

export function saleName(text: string): string {
  if (!NAME.test(text)) throw new InvalidArgumentError(`Expected ${NAME_RULE}.`);
  return text;
}

export function units(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Expected a whole number of units.');
  return Number(text);
}

/** For a command that takes one name or `--all`. Undefined stands for all. */
export function nameOrAll(name: string | undefined, { all }: { all?: true }): string | undefined {
  if ((name === undefined) !== (all === true)) throw new OperatorError("give either a sale's name or --all");
  return name;
}

export const NAME_ARGUMENT = ['<name>', "the sale's name", saleName] as const;
