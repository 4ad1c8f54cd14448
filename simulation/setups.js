const OF_ANY_SETUP = [
  ...['late-messages', 'lost-messages', 'pause', 'crash', 'power-cut', 'clean-stop', 'new-gateway'],
  ...['unseen-gateway', 'clock-skew', 'restock', 'redis-restart', 'flush', 'leader-dies', 'leader-pauses'],
];
export const FAILOVERS = ['stale-replica', 'two-masters'];

/**
 * What docs/guarantees.md promises of each set-up. With `keepsLimits`, the stock and `per_user` hold. With
 * `answersTruly`, no answer comes from a Redis that lacks something. One that `needsReplicas` sets `min_replicas` in
 * the rounds that have failovers.
 */
export const SETUPS = {
  database: {
    hasDatabase: true,
    keepsLimits: true,
    answersTruly: true,
    faults: [
      ...[...OF_ANY_SETUP, ...FAILOVERS, 'old-snapshot', 'lost-disks'],
      ...['database-late', 'database-lost', 'database-down', 'database-read-only'],
    ],
  },
  journals: { keepsLimits: true, needsReplicas: true, faults: [...OF_ANY_SETUP, ...FAILOVERS] },
  'journals-all-faults': { faults: [...OF_ANY_SETUP, ...FAILOVERS, 'old-snapshot'] },
};

const TURNS = ['database', 'journals', 'database', 'journals-all-faults'];

export const setupOf = (seed) => TURNS[seed % TURNS.length];
