import type { Request } from '../../../fields/request.js';
import type { LiveLedger } from '../../../ledger/client/ledger.js';
import type { Layer } from '../../../pipeline/pipeline.js';
import type { Buyers } from '../../../sdk/index.js';
import type { Route } from '../../plugins/route.js';
import type { Services } from '../../plugins/services.js';
import { BuyerStatusEndpoint } from './endpoint.js';
import { withFollowUp } from './follow-up.js';

const sells = ({ chain }: Route) => chain.some(({ stock }) => stock.claims || stock.pays);
const hasRoom = ({ chain }: Route) => chain.some(({ plugin }) => plugin === 'waiting-room');

/**
 * Has the refusals of the routes that sell ask for the buyer's status, and returns the step that serves it.
 * A config with no such route and no waiting room gets none.
 */
export function setUpBuyerStatus(
  routes: readonly Route[],
  { ledger, pages }: Services,
  buyersOn: (route: Route) => Buyers,
): Layer['step'] | undefined {
  const selling = routes.filter(sells);
  const first = selling[0] ?? routes.find(hasRoom);
  if (!first) return undefined;
  for (const route of selling) {
    route.renderer = withFollowUp(route.renderer, route.chain.find(({ stock }) => stock.saleOf)?.stock.saleOf);
  }
  const endpoint = new BuyerStatusEndpoint(ledger as LiveLedger, buyersOn(first), pages);
  return { onRequest: (request) => endpoint.onRequest(request as Request) };
}
