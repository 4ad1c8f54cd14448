import { isDeepStrictEqual } from 'node:util';
import type { Request } from '../../fields/request.js';
import type { PipelineContext } from '../../pipeline/context.js';
import type { Layer } from '../../pipeline/pipeline.js';
import { replyTo, Screening } from '../../pipeline/screen.js';
import type { Screen } from '../../sdk/screen.js';
import type { ChainEntry, Route } from './route.js';

/** See `ChainTraits.screens`. */
function screens({ chain, stock, readsRouteFields }: ChainEntry): boolean {
  const usesStock = stock.guards || stock.pays || stock.reads || stock.claims !== undefined;
  return Boolean(chain.screens ?? !(chain.choosesServer || usesStock || readsRouteFields));
}

/** The steps that a request on `route` has surely passed by the time that a step of `plugin`, or a claim, screens it. */
function passedOn({ chain }: Route, plugin: string): ChainEntry[] {
  const end = chain.findIndex((entry) => entry.plugin === plugin || entry.stock.guards);
  return end < 0 ? chain : chain.slice(0, end);
}

const screensAlways = ({ chain }: ChainEntry) => chain.screens === 'always';

const isSame = (a: ChainEntry, b: ChainEntry) => a.plugin === b.plugin && isDeepStrictEqual(a.options, b.options);

/** Makes `host.gateway.screen()` for the step of `plugin` that is being created, after all that `route` has so far. */
export function screenBefore(route: Route, plugin: string, shared: { readonly context: PipelineContext }): Screen {
  const entries = route.chain.filter(screens);
  const screensOwnRoute = entries.some(screensAlways);
  const screened = new WeakSet<Request>();
  const layersByOrigin = new Map<Route | undefined, Layer[]>();
  const errors = { onError: route.errorLogger(plugin) };

  function layersFor(origin: Route | undefined): Layer[] {
    const passed = origin === route ? entries : origin ? passedOn(origin, plugin) : [];
    const steps = passed.map(({ step }) => step);
    const layers = entries
      .filter((entry) => screensAlways(entry) || !passed.some((other) => isSame(entry, other)))
      .map((entry) => {
        const onRequest = entry.step.screener?.(steps);
        return route.layerOf(onRequest ? { ...entry, step: { onRequest } } : entry);
      });
    layersByOrigin.set(origin, layers);
    return layers;
  }

  function run(request: Request): ReturnType<Screen> {
    const { sources, limits } = shared.context;
    const origin = request.route as Route | undefined;
    try {
      // Another route's body may be an upload, which must go on streaming.
      const waiting = sources.prepare(request, origin ? { token: route.needs.token } : route.needs);
      if (waiting)
        return waiting.then(
          () => run(request),
          (error) => replyTo(error, errors),
        );
      const layers = layersByOrigin.get(origin) ?? layersFor(origin);
      return new Screening(request, route, layers, limits.step_time).run();
    } catch (error) {
      return replyTo(error, errors);
    }
  }

  return (inbound) => {
    const request = inbound as Request;
    if ((request.route === route && !screensOwnRoute) || screened.has(request)) return undefined;
    // Without earlier steps, the step itself may still read a JWT that the request's own route has not verified.
    if (entries.length === 0 && !(request.route && route.needs.token)) return undefined;
    const pass = (refused: Awaited<ReturnType<Screen>>) => {
      if (!refused) screened.add(request);
      return refused;
    };
    const result = run(request);
    return result instanceof Promise ? result.then(pass) : pass(result);
  };
}
