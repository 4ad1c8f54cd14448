import { InvalidArgumentError } from 'commander';

export const upTo = (max: number) => (text: string) => {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= max) return Number(text);
  throw new InvalidArgumentError(`Expected a whole number from 1 to ${max}.`);
};
