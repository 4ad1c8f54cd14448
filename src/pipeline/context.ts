import type { Config, Limits } from '../config/config.js';
import type { Request } from '../fields/request.js';
import type { FieldSources } from '../fields/sources.js';
import type { Router } from '../routing/router.js';
import type { CookieWriter } from '../sdk/cookies.js';
import type { Clock } from '../sdk/index.js';
import type { Tracing } from '../telemetry/tracing/tracing.js';
import type { Cors } from './cors.js';
import type { Endpoints } from './endpoints.js';
import type { LagGuard } from './lag-guard.js';
import type { ReplyContext, RoutedPipeline } from './pipeline.js';
import type { Forwarder } from './transport.js';

/** What all requests under one config have in common, on one worker. */
export interface PipelineContext {
  readonly router: Router<RoutedPipeline>;
  readonly endpoints: Endpoints;
  readonly sources: FieldSources;
  /** For a request that has found no route. */
  readonly unrouted: ReplyContext;
  readonly limits: Limits;
  readonly requestIds: Config['requestId'];
  readonly cookies: CookieWriter;
  /** These two are loaded when the config is prepared, and only if it has them. */
  cors: Cors | undefined;
  tracing: Tracing | undefined;
  readonly forwarder: Forwarder;
  readonly clock: Clock;
  readonly lag: LagGuard;
  /** Asked in an overload, for each request that would have to queue. Those that it picks start at once. */
  readonly priority: { takePriority(request: Request): boolean } | undefined;
  readonly onError: (error: unknown) => void;
  /** Exchanges whose watchers have not all ended. They can outlive their connections. */
  inFlight: number;
}
