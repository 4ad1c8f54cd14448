import { definePlugin, fieldName, type Inbound, oneOrMore, type Upstream, z } from 'sluice-gateway/sdk';
import { asSent } from './as-sent.js';
import { firstValue } from './first-value.js';
import { UpstreamRings } from './rings.js';

const schema = z.strictObject({
  by: oneOrMore(fieldName()).prefault('user'),
  as_sent: z.boolean().default(false),
});

export default definePlugin({
  name: 'hash-route',
  schema,
  create({ by, as_sent }, host) {
    const field = host.field(by);
    const ip = host.field('ip');
    const keyOf = as_sent ? asSent(by, host) : (request: Inbound) => firstValue(field, request);
    const { name } = host.shop.upstream;
    const ringOf = (upstream: Upstream) => host.state.perConfig(upstream.name, () => new UpstreamRings(upstream));
    const ownRing = ringOf(host.shop.upstream);
    return {
      chain: { choosesServer: true, neverRefuses: true },
      onRequest(request) {
        // An earlier step may have turned to another upstream, or ruled some servers out.
        const allowed = request.servers;
        if (allowed.length === 1) return undefined;
        const upstream = allowed[0]?.upstream ?? name;
        const ring = upstream === name ? ownRing : ringOf(host.shop.upstreamNamed(upstream));
        const order = ring.order(keyOf(request) ?? ip.read(request) ?? '');
        const kept = allowed.length === order.length ? order : order.filter((server) => allowed.includes(server));
        // Discovery may have replaced every server while the request waited in an earlier step.
        request.servers = kept.length > 0 ? kept : order;
        return undefined;
      },
    };
  },
});
