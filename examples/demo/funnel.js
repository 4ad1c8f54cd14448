/** In the order that a buyer meets them. These are shown even when they ended nothing. */
export const LAYERS = ['cache', 'rate-limit', 'random-fail', 'hash-route', 'circuit-breaker', 'stock-gate', 'checkout'];
export const ROOM_LAYERS = ['waiting-room', 'stock-gate', 'checkout'];
const SHOP = 'the shop';
const BAR_WIDTH = 20;

const sum = (series) => series.reduce((total, { count }) => total + count, 0);

/** `sluice_requests_total` counts each request once, at the layer that ended it. */
export async function readFunnel(adminUrl) {
  const metrics = await (await fetch(`${adminUrl}/metrics`)).text();
  return [...metrics.matchAll(/^sluice_requests_total\{(.*)\} (\S+)$/gm)]
    .map(([, labels, count]) => {
      const label = (name) => new RegExp(`${name}="([^"]*)"`).exec(labels)?.[1];
      const outcome = label('outcome');
      return { layer: outcome === 'forwarded' ? SHOP : label('plugin'), outcome, count: Number(count) };
    })
    .filter(({ count }) => count > 0);
}

/** One line a layer: what it ended, as a share of all requests, and what no layer above it had ended. */
export function drawFunnel(series, layers) {
  const total = sum(series);
  const others = series.map(({ layer }) => layer).filter((layer) => layer !== SHOP);
  const lines = [row('layer', 'still in', 'ended', 'share', '', 'outcome')];
  let stillIn = total;
  for (const layer of new Set([...layers, ...others, SHOP])) {
    const own = series.filter((one) => one.layer === layer);
    const ended = sum(own);
    const share = `${((100 * ended) / total).toFixed(1)}%`;
    const bar = '█'.repeat(Math.ceil((BAR_WIDTH * stillIn) / total));
    lines.push(row(layer, stillIn, ended, share, bar, [...new Set(own.map(({ outcome }) => outcome))].join(', ')));
    stillIn -= ended;
  }
  return lines.join('\n');
}

function row(layer, stillIn, ended, share, bar, outcomes) {
  const figures = [stillIn, ended, share].map((figure) => String(figure).padStart(8)).join('');
  return `  ${layer.padEnd(15)}${figures}  ${bar.padEnd(BAR_WIDTH)}  ${outcomes}`.trimEnd();
}
