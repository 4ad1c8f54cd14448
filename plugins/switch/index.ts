import { definePlugin, refusal, wording, z } from 'sluice-gateway/sdk';

const schema = z.strictObject({ name: z.string(), reply: wording().optional() });

export default definePlugin({
  name: 'switch',
  schema,
  create({ name, reply }, host) {
    const state = host.switch(name);
    const off = refusal('switched_off', { wording: reply });
    return { steers: true, onRequest: () => (state.on ? undefined : off) };
  },
});
