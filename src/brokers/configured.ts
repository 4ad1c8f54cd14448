import type { Config } from '../config/config.js';
import type { Problem } from '../config/problems.js';
import type { Section } from '../config/section.js';
import { messageOf } from '../lib/errors.js';
import type { Brokers, BrokerTarget } from '../sdk/index.js';
import { BrokerConnection } from './connection.js';
import { BrokerConsumer } from './consumer.js';
import { type BrokerContext, BrokerError } from './driver.js';
import { readTls } from './network.js';
import { BrokerPublisher } from './publisher.js';

/** A place in the config that names an exchange, a queue or a topic. */
interface BrokerUse {
  readonly target: BrokerTarget;
  /** A consumer's queue or topic. */
  readonly from?: string;
  readonly section: Section;
}

/** What `sluice check --connect` found at a place in the config. */
export interface BrokerFinding extends Problem {
  readonly ok: boolean;
}

/** Equal for uses that can share a connection. */
function keyOf({ target, from }: BrokerUse): string {
  if ('amqp' in target) return JSON.stringify([target.amqp.url, target.amqp.tls, from ?? target.amqp.exchange, !from]);
  const { brokers, tls, sasl, topic } = target.kafka;
  return JSON.stringify([brokers, tls, sasl, from ?? topic, !from]);
}

/** Values by key, which are taken from the previous config's where that has them. */
class Inheriting<Value> {
  readonly own = new Map<string, Value>();
  readonly #inherited: ReadonlyMap<string, Value> | undefined;

  constructor(inherited: ReadonlyMap<string, Value> | undefined) {
    this.#inherited = inherited;
  }

  get(key: string, make: () => Value): Value {
    const value = this.own.get(key) ?? this.#inherited?.get(key) ?? make();
    this.own.set(key, value);
    return value;
  }
}

/** The brokers that one config names, on one worker. It takes over the previous config's where they are the same. */
export class ConfiguredBrokers {
  readonly #context: BrokerContext;
  readonly #uses: BrokerUse[] = [];
  /** `users` counts the configs that have been prepared, and not yet released. */
  readonly #publishers: Inheriting<{ publisher: BrokerPublisher; users: number }>;
  readonly #consumers: Inheriting<BrokerConsumer>;

  constructor(context: BrokerContext, previous: ConfiguredBrokers | undefined) {
    this.#context = context;
    this.#publishers = new Inheriting(previous ? previous.#publishers.own : undefined);
    this.#consumers = new Inheriting(previous ? previous.#consumers.own : undefined);
  }

  /** `host.brokers`, for a step with these options. */
  forStep(options: Section): Brokers {
    return {
      publisher: (target, at) => {
        const key = this.#declare({ target, section: options.at(...at) });
        const make = () => ({ publisher: new BrokerPublisher(target, this.#context), users: 0 });
        return this.#publishers.get(key, make).publisher;
      },
      consumer: (target, from, at) => {
        const key = this.#declare({ target, from, section: options.at(...at) });
        return this.#consumers.get(key, () => new BrokerConsumer(target, from, this.#context));
      },
    };
  }

  /** The ledger has its own publishers for `events:`, so these are only checked. */
  declareEvents({ root, events: { amqp, kafka } }: Config): void {
    if (amqp) this.#declare({ target: { amqp }, section: root.at('events', 'amqp') });
    if (kafka) this.#declare({ target: { kafka }, section: root.at('events', 'kafka') });
  }

  /** Notes a use for `inspect`, and reports certificates that cannot be read. Returns its key. */
  #declare(use: BrokerUse): string {
    const { target, from, section } = use;
    const { tls } = 'amqp' in target ? target.amqp : target.kafka;
    try {
      if (tls && !from) readTls(tls, this.#context.folder);
    } catch (error) {
      section.at('tls').report(messageOf(error));
    }
    this.#uses.push(use);
    return keyOf(use);
  }

  /** From here on it must be released. */
  retain(): void {
    for (const shared of this.#publishers.own.values()) shared.users++;
  }

  /** Closes the publishers that no other config uses. A consumer closes with its last handler. */
  async release(): Promise<void> {
    const unused = [...this.#publishers.own.values()].filter((shared) => --shared.users === 0);
    await Promise.all(unused.map(({ publisher }) => publisher.close()));
  }

  /** Tries each exchange, queue and topic once. A broker that cannot be used at all is reported once. */
  async inspect(): Promise<BrokerFinding[]> {
    const uses = this.#uses.filter(
      (use, index) => this.#uses.findIndex((other) => keyOf(other) === keyOf(use)) === index,
    );
    const findings = await Promise.all(uses.map((use) => this.#inspect(use)));
    const published = new Set(uses.filter(({ from }) => !from).map(({ target }) => JSON.stringify(target)));
    return findings.flatMap(({ use, finding, option }) =>
      use.from && !finding.ok && option !== 'from' && published.has(JSON.stringify(use.target)) ? [] : [finding],
    );
  }

  async #inspect(use: BrokerUse): Promise<{ use: BrokerUse; finding: BrokerFinding; option?: string }> {
    const { target, from, section } = use;
    const connection = new BrokerConnection(target, this.#context.folder);
    try {
      const found = await connection.open((driver, signal) => driver.inspect(from, signal));
      return { use, finding: { ok: true, ...section.problem(found) } };
    } catch (error) {
      const option = error instanceof BrokerError ? error.option : undefined;
      const isWritten = option && !from && section.at(option).kind !== 'empty';
      return {
        use,
        option,
        finding: { ok: false, ...(isWritten ? section.at(option) : section).problem(messageOf(error)) },
      };
    } finally {
      connection.destroy();
    }
  }
}
