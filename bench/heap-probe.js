// Loaded into a gateway that runs with --expose-gc. On SIGUSR2 it writes the bytes of its live heap beside its config.
import { writeFileSync } from 'node:fs';

process.on('SIGUSR2', () => {
  globalThis.gc();
  writeFileSync(`${process.argv.at(-1)}.heap`, `${process.memoryUsage().heapUsed}`);
});
