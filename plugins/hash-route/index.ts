import { definePlugin, fieldName, type Inbound, oneOrMore, type Server, z } from 'sluice-gateway/sdk';
import { asSent } from './as-sent.js';
import { firstValue } from './first-value.js';
import { Ring } from './ring.js';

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
    const { name, servers } = host.shop.upstream;
    const ringOf = (upstream: string, members: readonly Server[]) =>
      host.state.perConfig(upstream, () => new Ring(members));
    const ownRing = ringOf(name, servers);
    return {
      chain: { choosesServer: true, neverRefuses: true },
      onRequest(request) {
        // An earlier step may have turned to another upstream, or ruled some servers out.
        const allowed = request.servers;
        if (allowed.length === 1) return undefined;
        const upstream = allowed[0]?.upstream ?? name;
        const ring = upstream === name ? ownRing : ringOf(upstream, host.shop.upstreamNamed(upstream).servers);
        const order = ring.order(keyOf(request) ?? ip.read(request) ?? '');
        request.servers = allowed.length === order.length ? order : order.filter((server) => allowed.includes(server));
        return undefined;
      },
    };
  },
});
