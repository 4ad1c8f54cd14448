import type { BrokerMessage } from '../../sdk/brokers.js';

export interface SendResult {
  /** How many messages, from the first on, the receiver has confirmed. The rest are offered again. */
  confirmed: number;
  /** Why the next one was not confirmed. It is left out if that one was not tried. */
  failure?: { result: 'failed' | 'unroutable'; cause: string };
}

/** Where events go: the webhook, or a broker. */
export interface EventSink {
  /** What the log calls it. */
  readonly title: string;
  /** The most events in one call of `send`, and the most calls at once. Their product bounds the memory. */
  readonly batchSize: number;
  readonly concurrency: number;
  /** Whether it is worth sending now. It never rejects. */
  ready(): Promise<boolean>;
  /** Sends some of one sale's events, in order. It never rejects, and gives up once `signal` is aborted. */
  send(sale: string, messages: readonly BrokerMessage[], signal: AbortSignal): Promise<SendResult>;
  close(): Promise<void>;
}
