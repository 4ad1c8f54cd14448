import { gzipSync } from 'node:zlib';
import { startGateway } from './gateway.js';
import { startShop } from './shop.js';
import { inParallel, manualClock, until } from './wait.js';

/**
 * A shop that answers with the status and headers in the query, and then those in `shop.says`. Its page names the
 * visitor and the number of the fetch. While `shop.holding`, each answer waits in `shop.held` for the test to call it.
 */
export async function startPageShop(t) {
  let fetches = 0;
  function answer({ url, user, headers: asked }, response) {
    const query = Object.fromEntries(new URLSearchParams(url.split('?')[1]));
    const { status = 200, size = 0, ...headers } = { ...query, ...shop.says };
    const page = Buffer.from(`${user ?? 'anonymous'} ${++fetches}`.padEnd(size));
    const [, from, to] = /^bytes=(\d+)-(\d+)$/.exec(asked.range) ?? [];
    if (status === 'cut') response.destroy();
    else if (headers.etag && headers.etag === asked['if-none-match']) response.writeHead(304, headers).end();
    else if (asked['x-status']) response.writeHead(Number(asked['x-status'])).end();
    else if (to)
      response
        .writeHead(206, { ...headers, 'content-range': `bytes ${from}-${to}/${page.length}` })
        .end(page.subarray(from, Number(to) + 1));
    else
      response.writeHead(Number(status), headers).end(headers['content-encoding'] === 'gzip' ? gzipSync(page) : page);
  }
  const shop = await startShop(t, (seen, response) => {
    if (shop.holding) shop.held.push(() => answer(seen, response));
    else answer(seen, response);
  });
  return Object.assign(shop, {
    says: {},
    holding: false,
    held: [],
    release() {
      shop.holding = false;
      for (const answer of shop.held.splice(0)) answer();
    },
  });
}

/** A gateway with that shop behind a cache, and a clock that the test moves. */
export async function startCache(t, cache, { after = [], ...config } = {}) {
  const clock = manualClock();
  const shop = await startPageShop(t);
  const gateway = await startGateway(t, { shop, chain: [{ cache }, ...after], ...config }, { clock });
  const get = (query = '', options = {}) => gateway.send(`/page?${encodeURI(query)}`, options);
  const text = async (query, options) => (await get(query, options)).text;
  async function isShared(query, options) {
    const first = await text(query, options);
    return (await text(query, options)) === first;
  }

  /** Starts `count` requests while the shop holds the first. `answers` has them all, in order. */
  async function stampede(count, query, optionsOf = () => ({})) {
    shop.holding = true;
    const first = get(query, optionsOf(0));
    await until(() => shop.held[0]);
    const others = inParallel(count - 1, count, (index) => get(query, { ...optionsOf(index + 1), agent: false }));
    await until(async () => (await gateway.metric('sluice_connections')) >= count);
    // A request that is sent after theirs is read after theirs.
    await gateway.send('/..', { agent: false });
    return { first, others, answers: async () => [await first, ...(await others)] };
  }
  return { clock, shop, gateway, get, text, isShared, stampede };
}
