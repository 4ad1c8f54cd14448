import { isDeepStrictEqual } from 'node:util';
import { openPublisher } from '../../brokers/open.js';
import type { EventsConfig } from '../../config/config.js';
import { type SinkName, sinksIn } from '../../config/events.js';
import type { Clock, Log, Metrics } from '../../sdk/index.js';
import type { Sample } from '../../telemetry/metric-registry.js';
import type { Store } from '../stores/store.js';
import { BrokerEventSink } from './broker-sink.js';
import { EventDelivery, type WatchedSales } from './delivery.js';
import type { EventSink } from './sink.js';
import { WebhookSink } from './webhook.js';

export interface EventSinksContext {
  readonly clock: Clock;
  readonly log: Log;
  /** The config's folder, from which a broker's TLS files are named. */
  readonly folder: string;
  readonly sales: WatchedSales;
  metricsOf(sale: string): Metrics;
}

type SinkOpener<Name extends SinkName> = (
  options: NonNullable<EventsConfig[Name]>,
  context: EventSinksContext,
) => EventSink;

const OPENERS: { [Name in SinkName]: SinkOpener<Name> } = {
  webhook: (options, { clock, metricsOf }) => new WebhookSink(options, clock, metricsOf),
  amqp: (amqp, context) => new BrokerEventSink('RabbitMQ', openPublisher({ amqp }, context)),
  kafka: (kafka, context) => new BrokerEventSink('Kafka', openPublisher({ kafka }, context)),
};

/** The sinks of the live config, each with its delivery. One worker of each gateway has them. */
export class EventSinks {
  readonly #context: EventSinksContext;
  readonly #running = new Map<SinkName, { options: unknown; delivery: EventDelivery }>();
  #changing = Promise.resolve();

  constructor(context: EventSinksContext) {
    this.#context = context;
  }

  /** Stops the sinks that the config has dropped or changed, and then starts the new ones. It never rejects. */
  use(config: EventsConfig, store: Store): void {
    this.#change(async () => {
      await this.#stop((name, options) => !isDeepStrictEqual(options, config[name]));
      for (const name of sinksIn(config)) if (!this.#running.has(name)) this.#start(name, config, store);
    });
  }

  samples(): Sample[] {
    return [...this.#running.values()].flatMap(({ delivery }) => delivery.metrics.samples());
  }

  close(): Promise<void> {
    this.#change(() => this.#stop(() => true));
    return this.#changing;
  }

  #change(work: () => Promise<void>): void {
    this.#changing = this.#changing
      .then(work)
      .catch((err: unknown) => this.#context.log.error({ err }, 'cannot change the sinks of events'));
  }

  #start<Name extends SinkName>(name: Name, config: EventsConfig, store: Store): void {
    const { sales, log } = this.#context;
    const options = config[name] as NonNullable<EventsConfig[Name]>;
    const sink = OPENERS[name](options, this.#context);
    const delivery = new EventDelivery({ name, sink, types: options.types, store, sales, log });
    this.#running.set(name, { options, delivery });
  }

  async #stop(isChosen: (name: SinkName, options: unknown) => boolean): Promise<void> {
    const chosen = [...this.#running].filter(([name, { options }]) => isChosen(name, options));
    for (const [name] of chosen) this.#running.delete(name);
    await Promise.all(chosen.map(([, { delivery }]) => delivery.stop()));
  }
}
