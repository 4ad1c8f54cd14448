import { type Endpoint, endpointOf } from '../endpoint.js';
import { campaignRoutes } from './campaign-routes.js';
import { gatewaysRoute } from './fleet/route.js';
import { type FigureSources, figuresRoute } from './gather.js';
import { SaleCensus } from './sale-census.js';
import { saleRoutes } from './sale-routes.js';
import { SaleTroubles } from './sale-troubles.js';

/** The routes that the war room adds to the admin port. */
export function warRoomEndpoints(gateway: FigureSources): Endpoint[] {
  const troubles = new SaleTroubles(gateway);
  const census = new SaleCensus(gateway, troubles);
  return [
    figuresRoute(gateway, census, troubles),
    ...saleRoutes(gateway, census, troubles),
    ...campaignRoutes(gateway),
    gatewaysRoute(gateway.monitor),
  ].map(endpointOf);
}
