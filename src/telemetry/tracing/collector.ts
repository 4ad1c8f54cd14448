import { type ExportResult, ExportResultCode } from '@opentelemetry/core';
import { ProtobufTraceSerializer } from '@opentelemetry/otlp-transformer';
import { BatchSpanProcessor, type ReadableSpan, type SpanProcessor } from '@opentelemetry/sdk-trace';
import { Pool } from 'undici';
import type { TracingConfig } from '../../config/tracing.js';
import { within } from '../../lib/deadline.js';
import { OutageTracker } from '../../lib/outage-tracker.js';
import type { Counter, Log, Metrics } from '../../sdk/index.js';

const MAX_QUEUED_SPANS = 4096;
const MAX_BATCH_SPANS = 256;
const BATCH_DELAY_MS = 1000;
const SEND_TIMEOUT_MS = 5000;
const PAUSE_AFTER_FAILURE_MS = 5000;
const CLOSE_TIMEOUT_MS = 1000;

const HELP = 'Spans that have ended, by whether the collector took them.';

/**
 * Sends spans to the collector in batches, as OTLP over HTTP. OpenTelemetry's own exporter would also obey the OTEL_
 * variables, and its retries cannot be cut short when the gateway stops.
 */
export class Collector implements SpanProcessor {
  readonly #pool: Pool;
  readonly #path: string;
  readonly #headers: Record<string, string>;
  readonly #batches: BatchSpanProcessor;
  readonly #outage: OutageTracker;
  readonly #sent: Counter;
  readonly #dropped: Counter;
  #queued = 0;

  constructor({ otlp, headers }: TracingConfig, { log, metrics }: { log: Log; metrics: Metrics }) {
    const { origin, pathname, search } = new URL(otlp);
    this.#pool = new Pool(origin, { connect: { timeout: SEND_TIMEOUT_MS } });
    this.#path = pathname + search;
    this.#headers = { ...headers, 'content-type': 'application/x-protobuf' };
    this.#sent = metrics.counter('sluice_spans_total', HELP, { result: 'sent' });
    this.#dropped = metrics.counter('sluice_spans_total', HELP, { result: 'dropped' });
    this.#outage = new OutageTracker({
      onDown: (cause) => log.warn({ collector: origin, cause }, 'the collector takes no spans'),
      onUp: () => log.info({ collector: origin }, 'the collector takes spans again'),
    });
    this.#batches = new BatchSpanProcessor({
      exporter: { export: (spans, done) => void this.#export(spans).then(done), shutdown: async () => {} },
      maxQueueSize: MAX_QUEUED_SPANS,
      maxExportBatchSize: MAX_BATCH_SPANS,
      scheduledDelayMillis: BATCH_DELAY_MS,
    });
  }

  /** False while a new span would only be dropped. */
  get hasRoom(): boolean {
    return this.#queued < MAX_QUEUED_SPANS && !this.#outage.isPaused;
  }

  onStart(): void {}

  onEnd(span: ReadableSpan): void {
    if (!this.hasRoom) {
      this.#dropped.add(1);
      return;
    }
    this.#queued++;
    this.#batches.onEnd(span);
  }

  forceFlush(): Promise<void> {
    return this.#batches.forceFlush();
  }

  /** Never rejects. What has not been sent in time is dropped. */
  async shutdown(): Promise<void> {
    const flushing = this.#batches.shutdown();
    // A batch that is already on its way is no part of the flush, but the pool waits for it.
    const closing = flushing.finally(() => this.#pool.close());
    await within(CLOSE_TIMEOUT_MS, closing).catch(() => this.#pool.destroy());
  }

  /** A failure is counted and logged here, so the SDK is never told of one. */
  async #export(spans: ReadableSpan[]): Promise<ExportResult> {
    this.#queued -= spans.length;
    const isSent = !this.#outage.isPaused && (await this.#send(spans));
    (isSent ? this.#sent : this.#dropped).add(spans.length);
    return { code: ExportResultCode.SUCCESS };
  }

  async #send(spans: ReadableSpan[]): Promise<boolean> {
    try {
      const { statusCode, body } = await this.#pool.request({
        method: 'POST',
        path: this.#path,
        headers: this.#headers,
        body: ProtobufTraceSerializer.serializeRequest(spans),
        signal: AbortSignal.timeout(SEND_TIMEOUT_MS),
      });
      await body.dump();
      if (statusCode >= 300) throw new Error(`it answered ${statusCode}`);
      this.#outage.succeeded();
      return true;
    } catch (error) {
      this.#outage.failed(error);
      this.#outage.pause(PAUSE_AFTER_FAILURE_MS);
      return false;
    }
  }
}
