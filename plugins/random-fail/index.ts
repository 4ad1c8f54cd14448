import { definePlugin, ratio, refusal, z } from 'sluice-gateway/sdk';

const schema = z.strictObject({ ratio: ratio() });

const SHED = refusal('shed', { retryAfter: 1 });

export default definePlugin({
  name: 'random-fail',
  schema,
  create: ({ ratio }) => ({ onRequest: () => (Math.random() < ratio ? SHED : undefined) }),
});
