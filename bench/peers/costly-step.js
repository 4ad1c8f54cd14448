// A plugin that spends a fixed time on each request, as a step that checks a signature would.
import { definePlugin, z } from '../../dist/src/sdk/index.js';

export default definePlugin({
  name: 'costly-step',
  schema: z.strictObject({ micros: z.number() }),
  create: ({ micros }) => ({
    onRequest() {
      const end = performance.now() + micros / 1000;
      while (performance.now() < end);
    },
  }),
});
