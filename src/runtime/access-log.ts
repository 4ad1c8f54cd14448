import type { Log } from '../sdk/index.js';
import type { Request } from './request.js';
import { idOf } from './request-id.js';

const LONGEST_PATH = 256;

export interface Ending {
  route: string;
  plugin: string;
  outcome: string;
  status: number | undefined;
}

/** Returns what writes a request's line. The query is left out, as is all that follows one of our own addresses: both can hold secrets. */
export function accessLine(request: Request, log: Log): (ending: Ending) => void {
  const began = performance.now();
  return (ending) => {
    const { method, ip } = request;
    const path = request.path.replace(/^(\/\.sluice\/[^/]*).*/s, '$1').slice(0, LONGEST_PATH);
    log.info(
      { id: idOf(request), ip, method, path, ...ending, ms: Math.round(10 * (performance.now() - began)) / 10 },
      'request',
    );
  };
}
