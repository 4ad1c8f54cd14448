import { randomUUID } from 'node:crypto';
import {
  type Basket,
  definePlugin,
  type Inbound,
  type OrderLine,
  Refusal,
  type ReservationOptions,
  reserveAll,
  SoldOutDetector,
  STOCK_REFUSALS,
  Unreadable,
  type Verdict,
} from 'sluice-gateway/sdk';
import { schema } from './options.js';
import { OrderQueueApi } from './queue/order-queue-api.js';
import { QUEUE_TEXTS } from './queue/texts.js';
import { OrderReader } from './reading.js';

/** A hold is often an addition to a cart, which the shop may refuse because of what that buyer's cart has already. */
const SOLD_OUT_AFTER = { sell: 1, hold: 3 };

export default definePlugin({
  name: 'stock-gate',
  schema,
  texts: QUEUE_TEXTS,
  create(options, host) {
    const { ledger, clock } = host;
    // Otherwise a client could break off its own request half way, and leave a unit in doubt.
    host.fields.collectBody();
    const reader = new OrderReader(options, host);
    const { buyers } = host;
    const userField = host.field('user');
    const newUser = host.shop.newUser();
    const classifier = host.shop.classifier(options);
    const { sign, queue } = options;
    const terms = {
      timeout: host.shop.upstream.timeout,
      sells: options.on_success === 'sell',
      named: classifier.names,
    };
    const soldOut =
      options.sold_out && new SoldOutDetector(options.sold_out_after ?? SOLD_OUT_AFTER[options.on_success]);
    const gate = queue && { ...terms, host, queue, classifier, sign, newUser, soldOut };
    const queueApi = gate && host.state.perConfig('queue api', () => new OrderQueueApi(gate)).serve(gate);

    /** With accounts, the shop may know a buyer who has no `user`. */
    const lacksUser = (user: string | undefined) => user === undefined && !options.guests && !buyers.byAccount;

    async function grant(request: Inbound, basket: Basket, session: string | undefined) {
      const buyer = buyers.byAccount ? await buyers.identify(request) : { id: session };
      if (buyer instanceof Refusal) return buyer;
      if (buyer.id === undefined && !options.guests) return STOCK_REFUSALS.no_user;
      const user = session ?? randomUUID();
      const attempt = { user: buyer.id ?? user, ...terms };
      if (gate && queueApi)
        return queueApi.accept(gate, request, basket, {
          buyer: attempt.user,
          account: buyer.account,
          user,
          known: session !== undefined,
        });
      const { wanted, soleLine } = basket;
      const sales = wanted.map(({ sale }) => sale);
      let after: ReservationOptions['after'];
      const verdict = await reserveAll(
        request,
        wanted,
        ({ sale, quantity, sku }) => sale.claim(attempt, quantity, sku),
        {
          classifier,
          sign,
          before: (headers) => buyers.followSession(user, headers, sales),
          after: (shopResult, outcome) => after?.(shopResult, outcome),
        },
      );
      // Only now is this worker's view of the sale sure to be up to date.
      after = soleLine && soldOut?.watch(soleLine, attempt.user);
      return basket.inTime(verdict, clock);
    }

    async function claim(request: Inbound, basket: Basket, session: string | undefined): Promise<Verdict> {
      const { wanted } = basket;
      for (const { sale } of wanted) {
        const refused = sale.door && (await sale.door(request));
        if (refused) return refused;
      }
      const { sale, quantity } = wanted[0] as OrderLine;
      const run = () => grant(request, basket, session);
      const granted = await (buyers.needsLookup(request) ? sale.whenGrantable(quantity, run) : run());
      return granted && 'place' in granted ? queueApi?.answer(request, granted, queue?.wait) : granted;
    }

    /** A sale may end while a request is on its way. Its product may then be the next sale's, or an ordinary one. */
    function orDecideAgain(request: Inbound, tried: Basket, verdict: Verdict): Verdict | Promise<Verdict> {
      if (verdict !== STOCK_REFUSALS.ended && verdict !== STOCK_REFUSALS.not_started) return verdict;
      const basket = reader.read(request);
      return basket instanceof Refusal || basket.hasSameSales(tried) ? verdict : decide(request);
    }

    // Not async: once the stock is gone, a refusal must cost no promise.
    function decide(request: Inbound): Verdict | Promise<Verdict> {
      const basket = reader.read(request);
      if (basket instanceof Refusal) return basket;
      if (basket.wanted.length === 0) return basket.inTime(undefined, clock);
      const user = userField.read(request);
      if (lacksUser(user)) return STOCK_REFUSALS.no_user;
      for (const { sale, quantity } of basket.wanted) {
        const refused = sale.refuses(quantity);
        if (refused) return orDecideAgain(request, basket, refused);
      }
      return claim(request, basket, user).then((verdict) => orDecideAgain(request, basket, verdict));
    }

    const respond = queueApi
      ? (request: Inbound) => queueApi.repeats.inPlaceOfRefusal(request, decide(request))
      : decide;

    function saleOf(request: Inbound) {
      const basket = reader.read(request);
      return basket instanceof Refusal ? undefined : basket.wanted[0]?.sale;
    }

    return {
      stock: { guards: true, defers: queue !== undefined, claims: ledger.sales, holds: !terms.sells, saleOf },
      explain(request) {
        const basket = reader.read(request);
        if (basket instanceof Refusal) throw new Unreadable(basket);
        const { wanted } = basket;
        if (wanted.length === 0) return 'names nothing that is on sale, and passes';
        if (lacksUser(userField.read(request))) throw new Unreadable(STOCK_REFUSALS.no_user);
        return `claims ${wanted.map(({ sale, quantity }) => `${quantity} of ${sale.name}`).join(' and ')}`;
      },
      activate: () => queueApi?.worker.start(),
      drain: () => queueApi?.worker.stop(),
      onRequest: (request) =>
        ledger.unready ?? reader.learnParents(request)?.then(() => respond(request)) ?? respond(request),
    };
  },
});
