import { createHmac, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, request } from 'undici';
import type { WebhookConfig } from '../../config/config.js';
import { backoff } from '../../lib/backoff.js';
import { within } from '../../lib/deadline.js';
import type { LedgerContext, SaleSync } from '../client/sale-sync.js';
import type { SaleEvent } from '../model/events.js';
import { describeClaim } from '../model/summary.js';
import { CALL_TIMEOUT_MS } from '../model/timing.js';

const IDLE_MS = 100;
const MAX_POLL_INTERVAL_MS = 1000;
const RETRY = { initial: 250, max: 10_000 };
/** Added to the longest that one delivery and its retry delay can take. */
const LEASE_MARGIN_MS = 2000;

/** Sends one sale's events to the operator's receiver: one at a time, each until it is accepted. */
export class Webhook {
  readonly #sale: string;
  readonly #sync: SaleSync;
  readonly #config: WebhookConfig;
  readonly #context: LedgerContext;
  readonly #holder = randomUUID();
  readonly #agent = new Agent();
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>;
  #failures = 0;
  /** The sale's last event when the store last had nothing for us to send. */
  #doneWith: number | undefined;

  constructor(sale: string, sync: SaleSync, config: WebhookConfig, context: LedgerContext) {
    this.#sale = sale;
    this.#sync = sync;
    this.#config = config;
    this.#context = context;
    this.#running = this.#run();
  }

  get isIdle(): boolean {
    return this.#doneWith === (this.#sync.view.status?.seq ?? 0);
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
    await this.#agent.destroy();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    const pause = (milliseconds: number) => sleep(milliseconds, undefined, { signal }).catch(() => {});
    const seq = () => this.#sync.view.status?.seq;
    let done: string | undefined;
    const { store } = this.#sync;
    const next = (lease: number) =>
      within(CALL_TIMEOUT_MS, store.feed(this.#sale, { holder: this.#holder, lease, done })).catch(() => undefined);

    while (!signal.aborted) {
      const retryIn = backoff(this.#failures, RETRY);
      const before = seq();
      const event = await next(this.#config.timeout + retryIn + LEASE_MARGIN_MS);
      this.#doneWith = event ? undefined : (before ?? 0);
      if (!event) {
        for (let waited = 0; waited < MAX_POLL_INTERVAL_MS && (waited === 0 || seq() === before); waited += IDLE_MS)
          await pause(IDLE_MS);
      } else if (await this.#send(event)) {
        done = event.id;
      } else {
        await pause(retryIn);
      }
    }
    await next(0);
  }

  /** Signs as Standard Webhooks specifies. Returns whether the receiver accepted it. */
  async #send({ id: eventId, type, at, claim, stock, automatic, key, data: own }: SaleEvent): Promise<boolean> {
    const { url, secret, timeout } = this.#config;
    const { log, clock } = this.#context;
    const { metrics } = this.#sync;
    const sale = this.#sale;
    const data = {
      v: 1,
      sale,
      seq: Number.parseInt(eventId, 10),
      claim: claim && describeClaim(claim),
      ...(own ? { key, ...JSON.parse(own) } : { stock, automatic }),
    };
    const body = JSON.stringify({
      type: own ? type : `${claim ? 'claim' : 'sale'}.${type}`,
      timestamp: new Date(at).toISOString(),
      data,
    });
    const [id, timestamp] = [`evt_${sale}_${eventId}`, String(Math.floor(clock.now() / 1000))];
    const headers = {
      'content-type': 'application/json',
      'webhook-id': id,
      'webhook-timestamp': timestamp,
      'webhook-signature': `v1,${createHmac('sha256', secret).update(`${id}.${timestamp}.${body}`).digest('base64')}`,
    };
    const signal = AbortSignal.any([this.#stopping.signal, AbortSignal.timeout(timeout)]);
    const cause = await request(url, { method: 'POST', headers, body, signal, dispatcher: this.#agent }).then(
      ({ statusCode, body }) => body.dump().then(() => (statusCode < 300 ? undefined : `status ${statusCode}`)),
      (error: Error) => error.message,
    );
    const help = 'Attempts to deliver an event to the webhook.';
    metrics.counter('sluice_webhook_deliveries_total', help, { sale, result: cause ? 'failed' : 'accepted' }).add(1);
    if (cause && this.#failures === 0 && !this.#stopping.signal.aborted)
      log.warn({ sale, cause }, 'the webhook fails; its events wait');
    if (!cause && this.#failures > 0) log.info({ sale }, 'the webhook works again');
    this.#failures = cause ? this.#failures + 1 : 0;
    return !cause;
  }
}
