import type { Condition, Conditions, Inbound } from '../sdk/index.js';
import { compileFields, type Scope } from './fields/compile.js';

const fold = (value: string) => value.trim().toLowerCase();
const squash = (value: string) => value.toLowerCase().replace(/[^a-z\d]/g, '');

/** Shops ignore case and stray marks in what they route by, so this does too. */
function generously({ equals = [], pattern }: Condition): (value: string) => boolean {
  if (pattern)
    return (value) => [value, value.replace(/[^\w./]/g, ''), squash(value)].some((form) => pattern.test(form));
  const folded = new Set(equals.map(fold));
  const squashed = new Set(
    equals
      .filter((wanted) => /^[ -~]*$/.test(wanted))
      .map(squash)
      .filter(Boolean),
  );
  return (value) => folded.has(fold(value)) || squashed.has(squash(value));
}

/** Whether a request meets all of some conditions. */
export function compileConditions(conditions: Conditions, scope: Scope): (request: Inbound) => boolean {
  const tests = Object.entries(conditions).map(([name, condition]) => {
    const field = compileFields(name, scope);
    if (condition.present !== undefined) return (request: Inbound) => field.has(request) === condition.present;
    const fits = generously(condition);
    return (request: Inbound) => [...field.items(request).values()].some(fits);
  });
  return (request) => {
    for (const test of tests) if (!test(request)) return false;
    return true;
  };
}
