import type { Routable } from '../routing/router.js';
import type { Server, Step } from '../sdk/index.js';
import type { RequestCounter } from '../telemetry/metric-registry.js';
import type { ReplyRenderer } from './reply-renderer.js';

/** One step of a pipeline, with where its results are counted and its errors are logged. */
export interface Layer {
  readonly step: Pick<Step, 'onRequest'>;
  readonly requestCounter: RequestCounter;
  onError(error: unknown): void;
}

/** How the gateway's own replies to a request are rendered and counted. A request without a route has one too. */
export interface ReplyContext {
  readonly renderer: Pick<ReplyRenderer, 'render'>;
  readonly gatewayCounter: RequestCounter;
}

/** The steps that a request passes on its way to the shop. */
export interface Pipeline extends ReplyContext {
  readonly layers: readonly Layer[];
  readonly upstreamCounter: RequestCounter;
  /** The longest wait for an answer's head, whichever upstream gives it. */
  readonly timeout?: number;
  readonly websocket?: boolean;
}

/** A route's pipeline. */
export interface RoutedPipeline extends Pipeline, Routable {
  /** The pipeline of a plugin's own requests, which has only the steps that choose the server. */
  readonly subrequests: Pipeline;
  /** The servers for the next request, best first. */
  readonly nextServers: () => readonly Server[];
}
