import { startGateway } from './gateway.js';
import { startShop } from './shop.js';
import { inParallel, manualClock, tally } from './wait.js';

/** A gateway with one rate-limit entry. `passed` sends requests all at once, and says how many reached the shop. */
export async function startLimited(t, limits, { options, clock = manualClock(), ...config } = {}) {
  const shop = await startShop(t);
  const gateway = await startGateway(
    t,
    { shop, chain: [{ 'rate-limit': { limits, ...options } }], ...config },
    { clock },
  );
  const passed = async (count, request = {}) => {
    const answers = await inParallel(count, count, (index) =>
      gateway.send('/', typeof request === 'function' ? request(index) : request),
    );
    return tally(answers.map(({ status }) => status))[200] ?? 0;
  };
  return { gateway, shop, clock, passed };
}
