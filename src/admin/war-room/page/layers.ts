import type { Requests, RouteFigures } from './figures.js';

/** The two layers that are not plugins: the gateway before every chain, and the shop after it. */
export const GATEWAY = 'gateway';
export const SHOP = 'upstream';

/** Each built-in's hue, in the order to use where no chain decides. Green is kept for the shop. */
const HUES = new Map([
  [GATEWAY, 250],
  ['block', 5],
  ['deny', 345],
  ['switch', 115],
  ['static', 215],
  ['known-keys', 280],
  ['cache', 255],
  ['stock-status', 205],
  ['rate-limit', 70],
  ['challenge', 145],
  ['waiting-room', 335],
  ['random-fail', 25],
  ['concurrency-limit', 95],
  ['hash-route', 230],
  ['circuit-breaker', 45],
  ['stock-gate', 300],
  ['checkout', 185],
  ['settle', 130],
  [SHOP, 158],
]);

const USUAL_ORDER = [...HUES.keys()];

/** A queued order has not been kept from the shop: the gateway delivers it later. */
export const layerOf = ({ plugin, outcome }: Requests): string =>
  plugin === 'stock-gate' && outcome === 'queued' ? SHOP : plugin;

export const nameOf = (layer: string): string => (layer === SHOP ? 'the shop' : layer);

export function colourOf(layer: string): string {
  const hue = HUES.get(layer) ?? [...layer].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 360, 0);
  return `oklch(var(--layer-lightness) ${layer === GATEWAY ? 0.02 : 0.14} ${hue})`;
}

/**
 * One order of layers that agrees with each of these chains, unless they contradict each other.
 * `counted` adds the layers that have ended requests, which a reload may since have taken out.
 */
export function inOrder(routes: readonly RouteFigures[], counted: readonly string[]): string[] {
  let chains = [...routes.map(({ chain }) => [...new Set(chain)]), ...counted.map((layer) => [layer])];
  const order = new Set(counted.includes(GATEWAY) ? [GATEWAY] : []);
  for (;;) {
    chains = chains.map((chain) => chain.filter((layer) => layer !== SHOP && !order.has(layer)));
    const heads = chains.flatMap((chain) => chain.slice(0, 1));
    heads.sort((a, b) => USUAL_ORDER.indexOf(a) - USUAL_ORDER.indexOf(b));
    const next = heads.find((head) => chains.every((chain) => chain.indexOf(head) <= 0)) ?? heads[0];
    if (next === undefined) return [...order, SHOP];
    order.add(next);
  }
}
