import { ROOT_CONTEXT, type SpanContext, SpanKind, TraceFlags, type Tracer, trace } from '@opentelemetry/api';
import { parseTraceParent } from '@opentelemetry/core';
import { resourceFromAttributes } from '@opentelemetry/resources';
import { AlwaysOnSampler, RandomIdGenerator, TracerProvider } from '@opentelemetry/sdk-trace';
import type { TracingConfig } from '../../config/tracing.js';
import type { Headers, Log, Metrics } from '../../sdk/index.js';
import { Collector } from './collector.js';
import { RequestTrace, traceparentOf } from './request-trace.js';

/** Chooses the requests that are traced, under one config on one worker. Nothing of the SDK is registered globally. */
export class Tracing {
  readonly #sample: number;
  readonly #collector: Collector;
  readonly #tracer: Tracer;
  readonly #ids = new RandomIdGenerator();

  constructor(config: TracingConfig, services: { log: Log; metrics: Metrics }) {
    this.#sample = config.sample;
    this.#collector = new Collector(config, services);
    this.#tracer = new TracerProvider({
      resource: resourceFromAttributes({ 'service.name': config.service }),
      sampler: new AlwaysOnSampler(),
      spanProcessors: [this.#collector],
    }).getTracer('sluice');
  }

  /**
   * Returns a trace if the request is sampled, and makes its `traceparent` say which it is. Chance alone decides: the
   * SDK's samplers go by the flag or by the trace's id, and a client chooses both.
   */
  begin(method: string, headers: Headers): RequestTrace | undefined {
    const hasParent = headers.get('traceparent') !== undefined;
    const parent = hasParent ? parentIn(headers) : undefined;
    if (Math.random() >= this.#sample || !this.#collector.hasRoom) {
      if (hasParent) this.#passUnsampled(headers, parent);
      return undefined;
    }
    const context = parent ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true }) : ROOT_CONTEXT;
    const attributes = { 'http.request.method': method };
    const span = this.#tracer.startSpan(method, { kind: SpanKind.SERVER, attributes }, context);
    if (!parent) headers.delete('tracestate');
    // A queued order is sent later with these headers, and so stays in the trace.
    headers.set('traceparent', traceparentOf(span.spanContext()));
    return new RequestTrace(this.#tracer, span, method);
  }

  close(): Promise<void> {
    return this.#collector.shutdown();
  }

  /** Clears the flag, or a client could force the shop to sample. Trace Context asks for a new parent id with that. */
  #passUnsampled(headers: Headers, parent: SpanContext | undefined): void {
    if (!parent) {
      headers.retain((name) => name !== 'traceparent' && name !== 'tracestate');
    } else if (parent.traceFlags & TraceFlags.SAMPLED) {
      const spanId = this.#ids.generateSpanId();
      headers.set('traceparent', traceparentOf({ traceId: parent.traceId, spanId, traceFlags: TraceFlags.NONE }));
    }
  }
}

/** Undefined unless there is exactly one, and it is valid. */
function parentIn(headers: Headers): SpanContext | undefined {
  const [only = '', second] = headers.all('traceparent');
  return (second === undefined && parseTraceParent(only)) || undefined;
}
