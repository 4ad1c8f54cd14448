import type { BrokerMessage, Clock, Log, PublishResult, ReceivedMessage, UnsentReason } from '../sdk/index.js';

export interface BrokerContext {
  readonly log: Log;
  readonly clock: Clock;
  /** The config's folder, to which the paths of certificates are relative. */
  readonly folder: string;
}

/** Connecting, logging in and finding the exchange, queue or topic may take this long together. */
export const CONNECT_TIMEOUT_MS = 5000;
/** A polite goodbye may take this long. Then the sockets are destroyed. */
export const CLOSE_TIMEOUT_MS = 2000;
export const RECONNECT = { initial: 100, max: 2000, jitter: true };
/** The most messages that one consumer handles at a time. */
export const PREFETCH = 100;
export const HANDLER_RETRY_MS = 1000;

export const CONFIRMED: PublishResult = { outcome: 'confirmed' };
export const unknown = (cause: string): PublishResult => ({ outcome: 'unknown', cause });
export const unsent = (reason: UnsentReason, cause: string): PublishResult => ({ outcome: 'unsent', reason, cause });

/** A failure in plain words, without credentials. */
export class BrokerError extends Error {
  /** The option that is probably wrong. `from` stands for a consumer's queue or topic. */
  readonly option: string | undefined;

  constructor(message: string, option?: string) {
    super(message);
    this.option = option;
  }
}

export interface SenderListener {
  /** The broker has stopped reading, or with `undefined`, reads again. */
  onBlocked(cause: string | undefined): void;
  /** The sender must not be given another batch. */
  onLost(): void;
}

/** A connection that publishes. */
export interface BrokerSender {
  /** Sends one batch at a time, and never rejects. `mayWrite` is for a client that can be delayed before it writes. */
  send(batch: readonly BrokerMessage[], mayWrite: () => boolean): Promise<PublishResult[]>;
  close(): Promise<void>;
}

export interface ReceiverListener {
  /** Resolves to whether the message was handled, and never rejects. */
  deliver(message: ReceivedMessage): Promise<boolean>;
  onLost(error: BrokerError): void;
}

/** A connection that consumes. */
export interface BrokerReceiver {
  close(): Promise<void>;
}

/** What differs between brokers. Each call makes its own sockets, which `signal` destroys, and rejects with a `BrokerError`. */
export interface BrokerDriver {
  openSender(listener: SenderListener, signal: AbortSignal): Promise<BrokerSender>;
  openReceiver(from: string, listener: ReceiverListener, signal: AbortSignal): Promise<BrokerReceiver>;
  /** Looks for `from`, or else for the exchange or topic, and changes nothing. Returns what it found, in words. */
  inspect(from: string | undefined, signal: AbortSignal): Promise<string>;
}
