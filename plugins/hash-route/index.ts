import { definePlugin, fieldName, oneOrMore, z } from 'sluice-gateway/sdk';
import { Ring } from './ring.js';

const schema = z.strictObject({ by: oneOrMore(fieldName()).prefault('user') });

export default definePlugin({
  name: 'hash-route',
  schema,
  create({ by }, host) {
    const field = host.field(by);
    const ring = new Ring(host.upstream.servers, ({ origin }) => {
      const { hostname, port } = new URL(origin);
      return { host: hostname, port };
    });
    return {
      steers: true,
      onRequest(request) {
        const allowed = request.servers;
        const order = ring.order(field.read(request) ?? request.ip);
        // An earlier step may have ruled some servers out.
        request.servers = allowed.length === order.length ? order : order.filter((server) => allowed.includes(server));
        return undefined;
      },
    };
  },
});
