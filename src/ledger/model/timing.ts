/** The time limit of one call to the store. It leaves room to answer a buyer within a second. */
export const CALL_TIMEOUT_MS = 800;

/** The limit of a step's wait for a database that still answers probes. A commit is many round trips on a busy worker. */
export const COMMIT_TIMEOUT_MS = 2000;

/** How often each worker asks the store for a sale's status. */
export const POLL_INTERVAL_MS = 1000;

/** How often a worker asks again while the store or the index does not answer. */
export const OUTAGE_POLL_MS = 250;

/** Within this time of an outage's end, every worker that can reach the store has begun to send what it owes. */
export const CATCH_UP_MS = 1000;

/** The longest that a buyer waits for that catch-up. */
export const MAX_CATCH_UP_WAIT_MS = 1500;
