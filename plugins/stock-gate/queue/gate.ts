import type { Attempt, Host, Judge } from 'sluice-gateway/sdk';
import type { Options, QueueOptions } from '../options.js';

/** One chain entry that queues, with all that its orders' delivery needs. */
export interface Gate extends Omit<Attempt, 'user'> {
  readonly host: Host;
  readonly queue: QueueOptions;
  readonly judge: Judge;
  readonly sign: Options['sign'];
  readonly newUser: ReturnType<Host['newUser']>;
}
