import { createHmac } from 'node:crypto';
import { Agent, request } from 'undici';
import type { WebhookConfig } from '../../config/config.js';
import { within } from '../../lib/deadline.js';
import { messageOf } from '../../lib/errors.js';
import type { BrokerMessage } from '../../sdk/brokers.js';
import type { Clock, Metrics } from '../../sdk/index.js';
import type { EventSink, SendResult } from './sink.js';

/** After this long a batch ends early, so that its progress is stored and other sales get a turn. */
const MAX_TURN_MS = 1000;

/** Posts events to the operator's receiver, one at a time for each sale. */
export class WebhookSink implements EventSink {
  readonly title = 'the webhook';
  readonly batchSize = 100;
  readonly concurrency = 64;
  readonly #config: WebhookConfig;
  readonly #clock: Clock;
  readonly #metricsOf: (sale: string) => Metrics;
  readonly #agent = new Agent();

  constructor(config: WebhookConfig, clock: Clock, metricsOf: (sale: string) => Metrics) {
    this.#config = config;
    this.#clock = clock;
    this.#metricsOf = metricsOf;
  }

  async ready(): Promise<boolean> {
    return true;
  }

  async send(sale: string, messages: readonly BrokerMessage[], signal: AbortSignal): Promise<SendResult> {
    const help = 'Attempts to deliver an event to the webhook.';
    const endAt = performance.now() + MAX_TURN_MS;
    let confirmed = 0;
    for (const message of messages) {
      const cause = await this.#post(message, signal);
      const labels = { sale, result: cause ? 'failed' : 'accepted' };
      this.#metricsOf(sale).counter('sluice_webhook_deliveries_total', help, labels).add(1);
      if (cause) return { confirmed, failure: { result: 'failed', cause } };
      confirmed++;
      if (performance.now() > endAt) break;
    }
    return { confirmed };
  }

  close(): Promise<void> {
    return this.#agent.destroy();
  }

  /** Signs as Standard Webhooks specifies. Returns the cause if the receiver did not accept it. */
  #post({ id, body }: BrokerMessage, signal: AbortSignal): Promise<string | undefined> {
    const { url, secret, timeout } = this.#config;
    const timestamp = String(Math.floor(this.#clock.now() / 1000));
    const headers = {
      'content-type': 'application/json',
      'webhook-id': id,
      'webhook-timestamp': timestamp,
      'webhook-signature': `v1,${createHmac('sha256', secret).update(`${id}.${timestamp}.${body}`).digest('base64')}`,
    };
    // `AbortSignal.any` would leave a reference in the sink's long-lived signal for each request.
    const ending = new AbortController();
    const posting = request(url, {
      method: 'POST',
      headers,
      body,
      signal: ending.signal,
      dispatcher: this.#agent,
    }).then(({ statusCode, body }) => body.dump().then(() => (statusCode < 300 ? undefined : `status ${statusCode}`)));
    return within(timeout, posting, { signal }).catch((error: unknown) => {
      ending.abort();
      return messageOf(error) || 'no answer';
    });
  }
}
