import type { RecoveryObstacle } from '../model/records.js';
import type { Evidence } from './evidence.js';

/** An obstacle is kept in the sale's record, which every reply carries. */
const MAX_NAMES = 100;
const MAX_ERROR_LENGTH = 500;

/** Why this evidence does not cover the whole sale. */
export function obstacleIn(evidence: Evidence, tries: number): RecoveryObstacle {
  const withAddresses = (names: string[]) =>
    Object.fromEntries(
      names
        .sort()
        .slice(0, MAX_NAMES)
        .map((name) => [name, evidence.gateways[name] ?? '']),
    );
  return {
    missing: withAddresses(evidence.missing),
    heard: withAddresses([...evidence.heard]),
    watched: evidence.knowsAllGateways,
    is_known: evidence.terms !== undefined,
    tries,
  };
}

export const obstacleOf = (cause: string): RecoveryObstacle => ({ error: cause.slice(0, MAX_ERROR_LENGTH), tries: 0 });
