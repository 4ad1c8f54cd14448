import { type Endpoint, endpointOf } from '../endpoint.js';
import { gatewaysRoute } from './fleet/route.js';
import { type FigureSources, figuresRoute } from './gather.js';
import { SaleTroubles } from './sale-troubles.js';

/** The routes that the war room adds to the admin port. */
export function warRoomEndpoints(gateway: FigureSources): Endpoint[] {
  const troubles = new SaleTroubles(gateway);
  return [figuresRoute(gateway, troubles), gatewaysRoute(gateway.monitor)].map(endpointOf);
}
