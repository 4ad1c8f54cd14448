import { unlessAborted } from '../../lib/deadline.js';
import type { BrokerMessage, Publisher } from '../../sdk/brokers.js';
import type { EventSink, SendResult } from './sink.js';

type OwnPublisher = Publisher & { close(): Promise<void> };

/** Publishes events to RabbitMQ or Kafka. A batch is written at once, and then its confirms are awaited. */
export class BrokerEventSink implements EventSink {
  readonly title: string;
  // Together these stay below a publisher's limit of unconfirmed messages.
  readonly batchSize = 1000;
  readonly concurrency = 8;
  readonly #publisher: OwnPublisher;

  constructor(title: string, publisher: OwnPublisher) {
    this.title = title;
    this.#publisher = publisher;
  }

  ready(): Promise<boolean> {
    return this.#publisher.ready();
  }

  async send(_sale: string, messages: readonly BrokerMessage[], signal: AbortSignal): Promise<SendResult> {
    const results = await unlessAborted(this.#publisher.publish(messages), signal).catch(() => []);
    for (const [confirmed, result] of results.entries()) {
      if (result.outcome === 'confirmed') continue;
      if (result.outcome === 'unknown' || result.reason !== 'unroutable')
        return { confirmed, failure: { result: 'failed', cause: result.cause } };
      const cause = `no queue is bound for ${messages[confirmed]?.type}; bind one, or leave that type out with "types"`;
      return { confirmed, failure: { result: 'unroutable', cause } };
    }
    return { confirmed: results.length };
  }

  close(): Promise<void> {
    return this.#publisher.close();
  }
}
