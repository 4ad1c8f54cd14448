import type { RedisConnection } from '../../../redis/connect.js';
import type { Log } from '../../../sdk/index.js';
import type { SaleStatus } from '../../model/records.js';
import { withFixedShape } from './status.js';

type StatusListener = (status: SaleStatus | undefined) => void;

/** Receives status updates on a connection of its own. A listener gets `undefined` when it may have missed some. */
export class Subscriber {
  isSubscribed = false;
  readonly #redis: RedisConnection;
  readonly #log: Pick<Log, 'warn'>;
  readonly #listeners = new Map<string, StatusListener>();

  constructor(redis: RedisConnection, log: Pick<Log, 'warn'>) {
    this.#redis = redis;
    this.#log = log;
    // The store's main connection reports an outage.
    redis.on('error', () => {});
    redis.on('close', () => {
      this.isSubscribed = false;
    });
    redis.on('ready', () => {
      for (const channel of this.#listeners.keys()) this.#subscribe(channel);
    });
    redis.on('message', (channel: string, message: string) => this.#listeners.get(channel)?.(statusIn(message)));
  }

  listen(channel: string, listener: StatusListener): void {
    this.#listeners.set(channel, listener);
    if (this.#redis.status === 'ready') this.#subscribe(channel);
  }

  close(): void {
    this.#redis.disconnect();
  }

  #subscribe(channel: string): void {
    this.#redis.subscribe(channel).then(
      () => {
        this.isSubscribed = true;
        this.#listeners.get(channel)?.(undefined);
      },
      ({ message }: Error) => {
        this.isSubscribed = false;
        if (message.startsWith('NOPERM'))
          this.#log.warn({}, 'Redis forbids pub/sub, so returned units show a second late');
      },
    );
  }
}

/** Anyone may publish on a channel. */
function statusIn(message: string): SaleStatus | undefined {
  try {
    const status = JSON.parse(message);
    return Number.isInteger(status.seq) && /^\d+$/.test(status.nonce) ? withFixedShape(status) : undefined;
  } catch {
    return undefined;
  }
}
