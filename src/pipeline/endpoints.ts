import { refusal } from '../sdk/index.js';
import type { Layer, Pipeline } from './pipeline.js';

const PREFIX = '/.sluice/';
const NOT_FOUND = refusal('not_found');

/** The addresses under `/.sluice/` that plugins serve. They are matched before any route. */
export class Endpoints {
  /** The plugins that serve any of them. */
  readonly plugins = new Set<string>();
  readonly #byName = new Map<string, Pipeline & { layers: Layer[] }>();

  /** Layers that share a name run in turn. Replies are rendered and counted under the first one's route. */
  add(name: string, { renderer, gatewayCounter, upstreamCounter }: Pipeline, own: Layer): void {
    const layer = { ...own, requestCounter: own.requestCounter.forEndpoint() };
    const last = { ...layer, step: { onRequest: () => NOT_FOUND } };
    const pipeline = this.#byName.get(name) ?? { renderer, gatewayCounter, upstreamCounter, layers: [last] };
    pipeline.layers.splice(-1, 0, layer);
    this.#byName.set(name, pipeline);
    this.plugins.add(own.requestCounter.labels.plugin);
  }

  at(path: string): Pipeline | undefined {
    if (!path.startsWith(PREFIX)) return undefined;
    const end = path.indexOf('/', PREFIX.length);
    return this.#byName.get(path.slice(PREFIX.length, end < 0 ? undefined : end));
  }
}
